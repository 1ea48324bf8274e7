#include "profile/layer_errors.hpp"

#include <cmath>

#include "base/math.hpp"
#include "cpu/executor.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/rules.hpp"
#include "graph/taps.hpp"
#include "npu/sim/narrow_sums.hpp"
#include "quant/calibrate/playback.hpp"
#include "quant/calibrate/useful.hpp"
#include "quant/diagnose/twin.hpp"

namespace tg::profile {
namespace {

using namespace quant;

// Every compilation pays for this, so samples are few, and of a large tensor only some pixels
// count.
constexpr int64_t kMostSamples = 8;
constexpr int64_t kMostNumbers = 1 << 16;
constexpr int64_t kMostNumbersInAll = 1 << 23;
/// With fewer numbers than this, a channel's factor would explain its error away.
constexpr int64_t kFewestToFit = 4;

/// One layer's result in both graphs.
struct Pair {
  std::string layer;
  ValueId exact_id = 0;
  ValueId found_id = 0;
  int64_t channels = 1;
  /// The bounds of the float layer. Another tool's file may apply them in a later one.
  ops::Bounds bounds;
  std::vector<float> exact;
  std::vector<float> found;
};

bool has_real_result(const Graph& graph, const Node& node) {
  // A reshape loses nothing, and the two graphs may flatten an image in different orders.
  if (node.outputs.size() != 1 || node.inputs.empty() || node.as<ops::Reshape>()) return false;
  const TensorType& type = graph.type(node.outputs[0]);
  return (type.quant || is_float(type.dtype)) && type.elements() > 0;
}

/// Pairs the last node that has each name with the last node of that shape among its layers' nodes.
std::vector<Pair> pair_up(const Graph& quantised, const Graph& model) {
  std::map<std::pair<std::string, Shape>, int> last;
  for (int index = 0; index < std::ssize(model.nodes); ++index) {
    const Node& node = model.nodes[index];
    if (has_real_result(model, node))
      last[{node.layer(), model.type(node.outputs[0]).shape}] = index;
  }
  std::map<std::string, Pair> by_name;
  for (const Node& node : quantised.nodes) {
    if (!has_real_result(quantised, node)) continue;
    const Shape& shape = quantised.type(node.outputs[0]).shape;
    int match = -1;
    for (const std::string& name : node.sources) {
      if (const auto one = last.find({name, shape}); one != last.end())
        match = std::max(match, one->second);
    }
    if (match < 0) continue;
    const ops::Bounds* bounds = bounds_of(*model.nodes[match].op);
    by_name[node.layer()] = {node.layer(), model.nodes[match].outputs[0], node.outputs[0],
                             shape.empty() ? 1 : shape.back(), bounds ? *bounds : ops::Bounds()};
  }
  std::vector<Pair> pairs;
  for (auto& [name, pair] : by_name) pairs.push_back(std::move(pair));
  return pairs;
}

void collect(cpu::Executor executor, const Samples& samples, std::vector<Pair>& pairs,
             ValueId Pair::* id, std::vector<float> Pair::* numbers) {
  std::multimap<ValueId, Pair*> by_id;
  for (Pair& pair : pairs) by_id.emplace(pair.*id, &pair);
  const int64_t most =
      std::min(kMostNumbers, kMostNumbersInAll / std::max<int64_t>(std::ssize(pairs), 1));
  Playback playback(executor, samples);
  for (int64_t sample = 0; sample < samples.count(); ++sample) {
    playback.run(sample, [&](ValueId seen, const Tensor& tensor) {
      for (auto [one, end] = by_id.equal_range(seen); one != end; ++one) {
        const Reals reals(tensor);
        const int64_t channels = one->second->channels;
        const int64_t pixels = std::ssize(reals) / channels;
        // An odd step meets all columns of most images.
        const int64_t step = ceil_div(std::ssize(reals) * samples.count(), most + 1) | 1;
        std::vector<float>& kept = one->second->*numbers;
        for (int64_t pixel = sample % std::max<int64_t>(std::min(step, pixels), 1); pixel < pixels;
             pixel += step)
          kept.insert(kept.end(), &reals[pixel * channels], &reals[pixel * channels] + channels);
      }
    });
  }
}

/// Says for each value whether a layer with weights comes after it, which could undo a factor.
std::vector<bool> leads_to_weights(const Graph& graph) {
  std::vector<bool> leads(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!has_weights(*node) &&
        std::ranges::none_of(node->outputs, [&](ValueId id) { return leads[id]; }))
      continue;
    for (const ValueId id : node->inputs) leads[id] = true;
  }
  return leads;
}

bool are_ordinary(float a, float b) { return std::abs(a) < kHuge && std::abs(b) < kHuge; }

void take_gains_out(Pair& pair) {
  std::vector<double> products(pair.channels);
  std::vector<double> squares(pair.channels);
  for (size_t i = 0; i < pair.found.size(); ++i) {
    if (!are_ordinary(pair.exact[i], pair.found[i])) continue;
    products[i % pair.channels] += double{pair.exact[i]} * pair.found[i];
    squares[i % pair.channels] += double{pair.found[i]} * pair.found[i];
  }
  for (size_t i = 0; i < pair.found.size(); ++i) {
    if (const size_t channel = i % pair.channels; squares[channel] > 0)
      pair.found[i] *= static_cast<float>(std::max(products[channel], 0.0) / squares[channel]);
  }
}

void count(Histogram& histogram, float number) {
  const Range& range = histogram.range;
  const float place = range.width() > 0 ? (range.clamp(number) - range.min) / range.width() : 0.5F;
  ++histogram.counts[std::min(static_cast<size_t>(place * Histogram::kBins), Histogram::kBins - 1)];
}

LayerError compare(const Pair& pair, Range needed) {
  const auto for_each = [&](const auto& see) {
    for (size_t i = 0; i < pair.found.size(); ++i) {
      if (are_ordinary(pair.exact[i], pair.found[i]))
        see(needed.clamp(pair.exact[i]), needed.clamp(pair.found[i]));
    }
  };
  Noise noise;
  Range seen{0, 0};
  float worst = 0;
  for_each([&](float exact, float found) {
    noise += {double{exact} * exact, double{found - exact} * (found - exact)};
    seen.include({std::min(exact, found), std::max(exact, found)});
    worst = std::max(worst, std::abs(found - exact));
  });
  LayerError result{pair.layer, decibels(noise.ratio()), {}, {seen}, {seen}, {{-worst, worst}}};
  for_each([&](float exact, float found) {
    count(result.exact, exact);
    count(result.quantised, found);
    count(result.error, found - exact);
  });
  return result;
}

}  // namespace

LayerErrors measure_layers(const Graph& quantised, const FloatModel* model, const Samples& all,
                           const Machine& machine) {
  const FloatModel twin{model ? Graph() : with_signature_of(float_twin(quantised), quantised)};
  const auto& [exact, may_differ_in_gain] = model ? *model : twin;
  const Samples samples = spread(all, kMostSamples);
  std::vector<Pair> pairs = pair_up(quantised, exact);
  collect({exact, machine.pool, {}, cpu::Fusion::Off}, samples, pairs, &Pair::exact_id,
          &Pair::exact);
  collect({quantised, machine.pool, sim::steps_for(machine.arithmetic), cpu::Fusion::Off}, samples,
          pairs, &Pair::found_id, &Pair::found);
  const Ranges needs = needed_ranges(exact, observe(exact, samples, {machine.pool}), 8);
  const std::vector<bool> is_inner = leads_to_weights(exact);
  LayerErrors result{samples.count(), model != nullptr};
  for (Pair& pair : pairs) {
    const bool is_fitted = may_differ_in_gain && is_inner[pair.exact_id];
    if (pair.found.size() != pair.exact.size() ||
        std::ssize(pair.found) < pair.channels * (is_fitted ? kFewestToFit : 1))
      continue;
    for (float& number : pair.found) number = Range{pair.bounds.min, pair.bounds.max}.clamp(number);
    if (is_fitted) take_gains_out(pair);
    const Range& needed = needs[pair.exact_id];
    LayerError error = compare(pair, needed.is_empty() ? Range::everything() : needed);
    const TensorType& type = quantised.type(pair.found_id);
    if (!is_fitted && ops::is_quantised(type) && !type.quant->is_per_axis())
      error.held = Range::held_by(type);
    result.layers.push_back(std::move(error));
  }
  return result;
}

}  // namespace tg::profile
