#include "quant/diagnose/errors.hpp"

#include <cmath>

#include "base/error.hpp"
#include "graph/ops/bfloat16.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/rules.hpp"
#include "graph/state.hpp"
#include "graph/taps.hpp"
#include "graph/text.hpp"
#include "npu/sim/narrow_sums.hpp"
#include "quant/calibrate/useful.hpp"
#include "quant/calibrate/walk.hpp"
#include "quant/diagnose/twin.hpp"
#include "quant/plan.hpp"

namespace tg::quant {
namespace {

/// For all effects together, in multiply-accumulates.
constexpr double kWork = 1.5e12;
/// In a graph of over 700 nodes, an effect is thus measured some layers on, and not at the outputs.
constexpr size_t kNodesInAllProbes = 500'000;

int64_t affordable_samples(const Graph& twin) {
  // Some nodes need no run, and the others two or three through half of the graph.
  const double each = work_of(twin) * static_cast<double>(twin.nodes.size());
  return std::min(std::clamp<int64_t>(std::llround(kWork / each), 2, 64), Walk::width(twin));
}

/// Whether the node's results are coarser than float32, and are not just some of its inputs.
bool rounds(const Graph& graph, const Graph& twin, const Node& node, const Node& float_node) {
  const TensorType& out = graph.type(node.outputs[0]);
  if (node.as<ops::Bfloat16>()) return true;
  if (!ops::is_quantised(out) && out.dtype != DType::F16) return false;
  const TensorType& in = graph.type(node.inputs[0]);
  // Between int8 and uint8 the numbers may stay the same.
  if (node.as<ops::Convert>() && in.quant && out.quant && byte_width(in.dtype) == 1 &&
      byte_width(out.dtype) == 1 && as_bytes_of(in, out.dtype).quant == *out.quant)
    return false;
  const bool picks = treatment_of(twin, float_node) == Treatment::Moving ||
                     (node.as<ops::Pool>() && node.as<ops::Pool>()->kind == ops::Pool::Kind::Max);
  return !picks || !in.same_encoding(out);
}

Tensor rounded_as(const Tensor& tensor, const TensorType& type) {
  if (type.quant) return round_trip(tensor, {type.dtype, *type.quant});
  if (type.dtype == DType::F32) return ops::rounded_to_bfloat16(tensor);
  const Tensor halves = Tensor::zeros(type);
  ops::store_reals(Reals(tensor), halves);
  return Tensor::from_floats(type.shape, halves.reals());
}

/// `a` + `factor` (`b` - `c`), in real numbers.
Tensor moved(const Tensor& a, double factor, const Tensor& b, const Tensor& c) {
  const Tensor result = Tensor::from_floats(a.type.shape, Reals(a));
  const Reals to(b);
  const Reals from(c);
  const std::span<float> numbers = result.as<float>();
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (std::abs(to[i] - from[i]) < kHuge)
      numbers[i] += static_cast<float>(factor) * (to[i] - from[i]);
  }
  return result;
}

/// The results of one node on the values that `walk` holds, in the types that `graph` wants.
Batch results_of(const Graph& graph, const Node& node, const Walk& walk, const Machine& machine) {
  const Excerpt part(graph, {&node, 1}, node.outputs);
  return Runner(part.graph, machine).run(walk.count(), [&](int64_t sample) {
    std::vector<Tensor> inputs;
    for (const ValueId id : part.inputs) {
      const Tensor& given = walk.at(id)[sample];
      inputs.push_back(given.type == graph.type(id)
                           ? given
                           : Tensor::from_floats(given.type.shape, Reals(given)));
    }
    return inputs;
  })[0];
}

/// The error that a node's rounded constants add, on its real inputs.
struct ConstantsError {
  Batch with_exact;
  Batch with_stored;
  /// Tuned weights also undo errors that came in. That part of their change is no error: this is
  /// the rest.
  double amplitude = 1;
  double shift_share = 0;

  void weigh(const Batch& wanted) {
    const int64_t channels = wanted[0].type.shape.empty() ? 1 : wanted[0].type.shape.back();
    std::vector<double> sums(channels);
    double energy = 0;
    double undoing = 0;
    for (size_t sample = 0; sample < wanted.size(); ++sample) {
      const Reals y(wanted[sample]), a(with_exact[sample]), b(with_stored[sample]);
      for (size_t i = 0; i < y.size(); ++i) {
        if (!(std::abs(y[i]) + std::abs(a[i]) + std::abs(b[i]) < kHuge)) continue;
        const double own = b[i] - a[i];
        energy += own * own;
        undoing += own * (y[i] - a[i]);
        sums[i % channels] += own;
      }
    }
    if (energy == 0) return;
    amplitude = std::sqrt(std::clamp(1 - undoing / energy, 0.0, 1.0));
    const int64_t rows = std::ssize(wanted) * wanted[0].type.elements() / channels;
    for (const double sum : sums) shift_share += sum * sum / static_cast<double>(rows) / energy;
  }
};

void note_clipping(NodeError& error, const Batch& exact, const TensorType& type,
                   const Range& needed) {
  const Range held = type.quant                 ? Range::held_by(type)
                     : type.dtype == DType::F16 ? Range{-65504, 65504}
                                                : Range::everything();
  const float slack = type.quant ? type.quant->scale() : 0;
  for (const Tensor& tensor : exact) {
    error.seen.include(Range::of(tensor).within(needed));
    const auto outside = std::ranges::count_if(Reals(tensor), [&](float x) {
      return needed.clamp(x) < held.min - slack || needed.clamp(x) > held.max + slack;
    });
    error.clipped += static_cast<double>(outside) /
                     static_cast<double>(tensor.type.elements() * std::ssize(exact));
  }
}

/// Passes back over conversions, clamps and moves to what made the numbers.
void blame(NodeError& error, const Graph& twin, const Uses& uses, const Node* node) {
  const bool looks_back = node->as<ops::Convert>();
  while (looks_back &&
         (node->as<ops::Convert>() || node->as<ops::Clamp>() ||
          (treatment_of(twin, *node) == Treatment::Moving && node->inputs.size() == 1))) {
    const int producer = uses.producer[node->inputs[0]];
    if (producer == Uses::kNoProducer) {
      error.layer = twin.values[node->inputs[0]].name;
      error.op = "input";
      return;
    }
    node = &twin.nodes[producer];
  }
  error.layer = node->layer();
  error.op = short_name(*node->op);
}

}  // namespace

Comparison::Comparison(Graph quantised, const Graph& model, const Samples& samples,
                       const Machine& machine, const Graph& unfolded)
    : quantised_(std::move(quantised)),
      stored_(with_signature_of(float_twin(quantised_), model)),
      samples_(spread(samples, affordable_samples(stored_))) {
  if (!can_walk(quantised_))
    unsupported("the errors of a model with a fused LSTM or an SVDF cannot be told apart by layer");
  exact_ = restore_constants(stored_, model, unfolded);
  measure(machine);
}

void Comparison::measure(const Machine& machine) {
  const Graph& exact = exact_.graph;
  const Uses uses(exact);
  const Machine plain{machine.pool};
  const Ranges needs = needed_ranges(exact, observe(exact, samples_, plain), 8);
  Walk wanted(exact, samples_, plain);
  Walk found(quantised_, samples_, machine);
  for (size_t index = 0; index < quantised_.nodes.size(); ++index) {
    machine.report("Measuring layers", static_cast<int64_t>(index), std::ssize(quantised_.nodes));
    const Node& node = quantised_.nodes[index];
    if (node.outputs.size() != 1 || node.inputs.empty() || is_state(node) ||
        accesses_variable(node))
      continue;
    const ValueId id = node.outputs[0];
    const auto place = static_cast<size_t>(uses.producer[id]);
    const TensorType& type = quantised_.type(id);
    const bool has_constants = exact.nodes[place].inputs != stored_.nodes[place].inputs;
    const bool is_rounded = rounds(quantised_, exact, node, exact.nodes[place]);
    // A comparison has no error that could be passed on as a number.
    if (!(has_constants || is_rounded) || type.elements() == 0 || !is_float(exact.type(id).dtype) ||
        !wanted.is_needed_from(id, place + 1))
      continue;

    found.advance_to(index);
    ConstantsError constants;
    if (has_constants) {
      constants = {results_of(exact, exact.nodes[place], found, plain),
                   results_of(stored_, stored_.nodes[place], found, plain)};
    }
    const bool may_saturate =
        machine.arithmetic != Arithmetic{} && sim::adds_8_bit_products(quantised_, node);
    const Batch unsaturated = may_saturate ? results_of(quantised_, node, found, plain) : Batch();
    found.advance_to(index + 1);
    wanted.advance_to(place + 1);

    NodeError& error = errors_.emplace_back(NodeError{index});
    blame(error, exact, uses, &exact.nodes[place]);
    const Batch& y = wanted.at(id);
    error.samples = std::ssize(y);
    error.accumulated = Noise::of(y, found.at(id), machine.pool, needs[id]);
    note_clipping(error, y, type, needs[id]);
    Probe probe(wanted, id, INFINITY, kNodesInAllProbes / exact.nodes.size());
    const auto effect_of = [&](const Probe::Change& change) {
      Batch changed(y.size());
      machine.pool.parallel_for(std::ssize(y), [&](int64_t i, int) { changed[i] = change(i); });
      error.own = {error.accumulated.signal,
                   error.own.error + Noise::of(y, changed, machine.pool, needs[id]).error};
      return probe.harm([&](int64_t i) { return changed[i]; });
    };
    if (has_constants) {
      constants.weigh(y);
      error.shift_share = constants.shift_share;
      error.effect_of_constants = effect_of([&](int64_t i) {
        return moved(y[i], constants.amplitude, constants.with_stored[i], constants.with_exact[i]);
      });
      error.own_of_constants = error.own.ratio();
    }
    if (is_rounded)
      error.effect_of_rounding = effect_of([&](int64_t i) { return rounded_as(y[i], type); });
    if (may_saturate)
      error.effect_of_arithmetic =
          effect_of([&](int64_t i) { return moved(y[i], 1, found.at(id)[i], unsaturated[i]); });
  }
  machine.report("Measuring layers", std::ssize(quantised_.nodes), std::ssize(quantised_.nodes));
}

Graph Comparison::simulation(const std::string& layer, bool spares_constants,
                             bool spares_results) const {
  std::map<ValueId, const NodeError*> by_value;
  for (const NodeError& error : errors_) by_value[quantised_.nodes[error.node].outputs[0]] = &error;
  Graph graph = exact_.graph;
  graph.nodes.clear();
  for (size_t place = 0; place < stored_.nodes.size(); ++place) {
    const Node& node = stored_.nodes[place];
    const auto found = node.outputs.empty() ? by_value.end() : by_value.find(node.outputs[0]);
    const NodeError* error = found == by_value.end() ? nullptr : found->second;
    const bool is_spared = error && error->layer == layer;
    graph.nodes.push_back(is_spared && spares_constants ? exact_.graph.nodes[place] : node);
    if (!error || error->effect_of_rounding == 0 || (is_spared && spares_results)) continue;
    const ValueId id = node.outputs[0];
    const ValueId unrounded = graph.nodes.back().outputs[0] =
        graph.add_value(node.layer(), graph.type(id));
    const ValueId rounded = graph.add_value(node.layer(), quantised_.type(id));
    const Node& own = quantised_.nodes[error->node];
    const std::shared_ptr<const Op> convert = std::make_shared<ops::Convert>();
    graph.nodes.push_back(
        {own.as<ops::Bfloat16>() ? own.op : convert, {unrounded}, {rounded}, node.sources});
    graph.nodes.push_back({convert, {rounded}, {id}, node.sources});
  }
  return graph;
}

}  // namespace tg::quant
