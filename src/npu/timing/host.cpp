#include "npu/timing/host.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/attention.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/detections.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/if.hpp"
#include "graph/ops/loop.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/non_max_suppression.hpp"
#include "graph/ops/normalise.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/svdf.hpp"
#include "graph/ops/top_k.hpp"
#include "npu/timing/iterations.hpp"

namespace tg::timing {
namespace {

double elements(const Graph& graph, ValueId id) {
  return static_cast<double>(graph.type(id).elements());
}

/// How many vectors a tensor has along its last axis.
double vectors(const Graph& graph, ValueId id) {
  const Shape& shape = graph.type(id).shape;
  return elements(graph, id) /
         static_cast<double>(std::max<int64_t>(shape.empty() ? 1 : shape.back(), 1));
}

/// Whether it goes through the steps of a sequence, and each step through all its matrices.
bool is_recurrent(const Node& node) {
  const auto* foreign = node.as<ops::Foreign>();
  const auto is_named = [&](const char* word) { return foreign->type.ends_with(word); };
  return node.as<ops::Lstm>() || node.as<ops::Svdf>() ||
         (foreign && !node.inputs.empty() &&
          (is_named("LSTM") || is_named("RNN") || is_named("SVDF")));
}

double macs_of(const Graph& graph, const Node& node) {
  if (is_recurrent(node)) {
    double weights = 0;
    for (const ValueId id : std::span(node.inputs).subspan(1)) {
      if (graph.values[id].is_constant() && graph.type(id).rank() == 2)
        weights += elements(graph, id);
    }
    return vectors(graph, node.inputs[0]) * weights;
  }
  if (node.as<ops::Attention>()) {
    const Shape& keys = graph.type(node.inputs[1]).shape;
    return vectors(graph, node.outputs[0]) * static_cast<double>(keys.back()) *
           static_cast<double>(keys.end()[-2] + graph.type(node.outputs[0]).shape.back());
  }
  if (node.as<ops::MatMul>()) {
    return elements(graph, node.outputs[0]) *
           static_cast<double>(graph.type(node.inputs[0]).shape.back());
  }
  const bool transposed = node.as<ops::ConvTranspose>();
  if (!node.traits().has_weights) return 0;
  // Every weight meets every pixel: of the output, or for a transposed convolution of the input.
  const ValueId image = transposed ? node.inputs[0] : node.outputs[0];
  return vectors(graph, image) * elements(graph, node.inputs[1]);
}

/// The elements that an operator's inner steps work on, beside its MACs and one pass over its
/// tensors. Where that depends on the data, this is the most.
double inner_elements(const Graph& graph, const Node& node) {
  if (const auto* lstm = node.as<ops::Lstm>()) {
    // Each cell takes five activations, three products and a sum in each step.
    constexpr double kOperations = 9;
    const ValueId weights =
        *lstm->find<ValueId>(node.inputs, int{ops::Lstm::kWeights} + int{ops::Lstm::kCell});
    return kOperations * vectors(graph, node.inputs[0]) * vectors(graph, weights);
  }
  if (node.as<ops::Attention>())
    return vectors(graph, node.outputs[0]) *
           static_cast<double>(graph.type(node.inputs[1]).shape.back());
  // The host runs it spelt out, with a pass for each mean, the difference and the square.
  if (const auto* norm = node.as<ops::Normalise>())
    return (norm->centres ? 4 : 2) * elements(graph, node.inputs[0]);
  // Each box that is taken is held against all others of its list.
  if (const auto* selection = node.as<ops::NonMaxSuppression>())
    return static_cast<double>(selection->most) * elements(graph, node.inputs[1]);
  if (const auto* detector = node.as<ops::Detections>()) {
    return vectors(graph, node.inputs[1]) *
           static_cast<double>(detector->is_per_class ? detector->classes * detector->most_per_class
                                                      : detector->most);
  }
  if (const auto* best = node.as<ops::TopK>())
    return elements(graph, node.inputs[0]) *
           std::log2(static_cast<double>(std::max<int64_t>(best->count, 1)));
  return 0;
}

void add_cost(HostCost& sum, const HostCost& part, double times = 1) {
  sum.macs += times * part.macs;
  sum.bytes += times * part.bytes;
  sum.cycles += times * part.cycles;
}

bool copies_runs(const Node& node) {
  return node.as<ops::Reshape>() || node.as<ops::Concat>() || node.as<ops::Slice>() ||
         node.as<ops::Pad>() || node.as<ops::Gather>();
}

double port_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const ValueId id : graph.inputs) bytes += graph.type(id).bytes();
  for (const ValueId id : graph.outputs) bytes += graph.type(id).bytes();
  return static_cast<double>(bytes);
}

}  // namespace

HostCost host_cost(const Graph& graph, const Node& node, const Target& target) {
  const Host& host = target.host;
  HostCost cost{.macs = macs_of(graph, node)};
  double largest = 0;
  double written = 0;
  for (const ValueId id : node.outputs) {
    written += static_cast<double>(graph.type(id).bytes());
    largest = std::max(largest, elements(graph, id));
  }
  cost.bytes = written;
  for (const ValueId id : node.inputs) {
    cost.bytes += static_cast<double>(graph.type(id).bytes());
    largest = std::max(largest, elements(graph, id));
  }
  double cycles = largest * host.cycles_per_element;
  if (cost.macs > 0) {
    const bool floats = is_float(graph.type(node.inputs[0]).dtype);
    cycles = cost.macs / (floats ? host.float_macs_per_cycle : host.integer_macs_per_cycle);
  } else if (const auto* pool = node.as<ops::Pool>()) {
    cycles = std::max(cycles, elements(graph, node.outputs[0]) *
                                  static_cast<double>(pool->kernel_height * pool->kernel_width) /
                                  host.integer_macs_per_cycle);
  } else if (const auto* choice = node.as<ops::If>()) {
    cycles = port_bytes(*choice->then_graph) / host.copied_bytes_per_cycle;
  } else if (copies_runs(node) || node.as<ops::Loop>()) {
    cycles = written / host.copied_bytes_per_cycle;
  }
  cycles += inner_elements(graph, node) * host.cycles_per_element;
  if (host.shares_weight_memory) {
    double weights = 0;
    for (const ValueId id : cost.macs > 0 ? node.inputs : std::vector<ValueId>())
      weights += graph.values[id].is_constant() ? static_cast<double>(graph.type(id).bytes()) : 0;
    cycles = std::max(
        cycles, weights / target.constants.bytes_per_cycle * host.clock_hz / target.clock_hz());
  }
  cost.cycles = (cycles + host.operator_cycles) * target.clock_hz() / host.clock_hz;
  if (node.as<ops::Loop>()) {
    const Graph body = body_with_constants(graph, node);
    HostCost once = host_cost(body, target);
    once.cycles +=
        port_bytes(body) / host.copied_bytes_per_cycle * target.clock_hz() / host.clock_hz;
    add_cost(cost, once, static_cast<double>(loop_iterations(graph, node).value_or(1)));
  }
  return cost;
}

HostCost host_cost(const Graph& graph, const Target& target) {
  HostCost sum;
  for (const Node& node : graph.nodes) {
    if (node.as<ops::Scratch>()) continue;
    add_cost(sum, host_cost(graph, node, target));
    if (const auto* choice = node.as<ops::If>()) {
      const HostCost one = host_cost(*choice->then_graph, target);
      const HostCost other = host_cost(*choice->else_graph, target);
      add_cost(sum, one.cycles >= other.cycles ? one : other);
    }
  }
  return sum;
}

double call_overhead_cycles(int64_t arena_bytes, int64_t tensor_bytes, const Target& target) {
  const Host& host = target.host;
  const double caches = static_cast<double>(arena_bytes) / 1024 * host.cache_cycles_per_kib;
  const double copies =
      host.copies_tensors ? static_cast<double>(tensor_bytes) / host.copied_bytes_per_cycle : 0;
  return (host.call_cycles + caches + copies) * target.clock_hz() / host.clock_hz;
}

int64_t tensor_bytes(const Graph& graph, const Node& call) {
  int64_t bytes = 0;
  for (const ValueId id : std::span(call.inputs).subspan(call.as<ops::Delegate>()->first_data()))
    bytes += graph.values[id].is_constant() ? 0 : graph.type(id).bytes();
  for (const ValueId id : call.outputs) bytes += graph.type(id).bytes();
  return bytes;
}

}  // namespace tg::timing
