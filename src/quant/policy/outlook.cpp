#include "quant/policy/outlook.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/ops/softmax.hpp"
#include "quant/scheme.hpp"

namespace tg::quant {
namespace {

using Rows = std::vector<std::vector<float>>;

constexpr int64_t kMostSamples = 256;

/// The softmax whose one row is all that the graph gives, or null.
const Node* final_softmax(const Graph& graph) {
  constexpr int64_t kMostClasses = 1 << 15;
  if (graph.outputs.size() != 1) return nullptr;
  const Uses uses(graph);
  for (ValueId id = graph.outputs[0]; uses.producer[id] != Uses::kNoProducer;) {
    const Node& node = graph.nodes[uses.producer[id]];
    const TensorType& type = graph.type(id);
    if (node.as<ops::Softmax>())
      return type.elements() == type.shape.back() && type.elements() <= kMostClasses ? &node
                                                                                     : nullptr;
    if (!node.traits().converts && !node.traits().rearranges) break;
    id = node.inputs[0];
  }
  return nullptr;
}

/// By sample, with the softmax's factor applied.
Rows logits_of(Graph graph, const Samples& samples, const Machine& machine) {
  const Node softmax = *final_softmax(graph);
  graph.outputs = softmax.inputs;
  const std::vector<Batch> found = Runner(std::move(graph), machine).run(samples);
  Rows rows;
  for (const Tensor& logits : found[0]) {
    for (float& logit : rows.emplace_back(logits.reals()))
      logit *= softmax.as<ops::Softmax>()->beta;
  }
  return rows;
}

/// As a softmax with a result of that type gives them.
Tensor probabilities(std::vector<float> logits, const TensorType& type) {
  ops::real_softmax(std::span(logits), logits.size(), 1.0F);
  const Tensor real = Tensor::from_floats({std::ssize(logits)}, logits);
  return type.quant ? round_trip(real, {type.dtype, *type.quant}) : real;
}

/// The indices of a row, from its largest number down.
std::vector<size_t> ranking(const std::vector<float>& row) {
  std::vector<size_t> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return row[i]; });
  return order;
}

/// The logits that the softmax's input can hold.
Range logit_limits(const Graph& graph) {
  const Node& softmax = *final_softmax(graph);
  const TensorType& type = graph.type(softmax.inputs[0]);
  return type.quant ? Range::held_by(type).times(softmax.as<ops::Softmax>()->beta)
                    : Range::everything();
}

double cautious_ratio(const Noise& noise) { return noise.ratio() + noise.doubt() / 2; }

}  // namespace

Outlook::Outlook(const Graph& model, const Graph& plain, std::vector<Samples> sets,
                 const Machine& machine)
    : model_(model), sets_(std::move(sets)), machine_(machine) {
  for (Samples& samples : sets_) samples = spread(samples, kMostSamples);
  if (!final_softmax(model) || !final_softmax(plain)) return;
  for (const Samples& samples : sets_) {
    logits_.push_back(logits_of(plain, samples, machine));
    plain_ratios_.push_back(compare(model, plain, samples, machine).at(0).ratio());
  }
  bases_ = logits_of(model, *std::ranges::max_element(sets_, {}, &Samples::count), {machine.pool});
  for (std::vector<float>& base : bases_) std::ranges::sort(base, std::greater());
}

double Outlook::sqnr_db(const Graph& build) const {
  double worst = 0;
  if (logits_.empty() || !final_softmax(build)) {
    for (const Samples& samples : sets_) {
      for (const Noise& noise : compare(model_, build, samples, machine_))
        worst = std::max(worst, cautious_ratio(noise));
    }
    return decibels(worst);
  }
  const TensorType& exact_type = model_.type(final_softmax(model_)->outputs[0]);
  const TensorType& own_type = build.type(final_softmax(build)->outputs[0]);
  const Range limits = logit_limits(build);
  Batch wanted;
  for (const std::vector<float>& base : bases_) wanted.push_back(probabilities(base, exact_type));
  for (size_t set = 0; set < sets_.size(); ++set) {
    const Rows found = logits_of(build, sets_[set], machine_);
    std::vector<Noise> parts(found.size());
    machine_.pool.parallel_for(std::ssize(found), [&](int64_t sample, int) {
      const std::vector<float>& plain = logits_[set][sample];
      std::vector<float> errors;
      for (const size_t i : ranking(plain))
        errors.push_back(found[sample][i] - limits.clamp(plain[i]));
      for (size_t base = 0; base < bases_.size(); ++base) {
        std::vector<float> moved = bases_[base];
        for (size_t i = 0; i < moved.size(); ++i) moved[i] = limits.clamp(moved[i] + errors[i]);
        parts[sample] += Noise::of(wanted[base], probabilities(std::move(moved), own_type));
      }
    });
    Noise all;
    for (const Noise& part : parts) all += {part.signal, part.error, part.error * part.error, 1};
    worst = std::max(worst, plain_ratios_[set] + cautious_ratio(all));
  }
  return decibels(worst);
}

}  // namespace tg::quant
