#include "npu/timing/host.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/attention.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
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
#include "graph/ops/reduce.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/svdf.hpp"
#include "graph/ops/top_k.hpp"
#include "npu/timing/iterations.hpp"
#include "target/kernel_costs.hpp"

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

/// Gives nothing unless the operator's own work is to copy.
std::optional<double> copied_bytes(const Graph& graph, const Node& node, double written) {
  if (const auto* choice = node.as<ops::If>()) return port_bytes(*choice->then_graph);
  const bool relabels =
      node.as<ops::Cast>() && graph.type(node.inputs[0]).dtype == graph.type(node.outputs[0]).dtype;
  if (relabels || copies_runs(node) || node.as<ops::Loop>()) return written;
  return std::nullopt;
}

double cycles_per_copied_byte(const Host& host) {
  return host.kernels ? host.kernels->cycles_per_instruction * host.kernels->per_copied_byte
                      : 1 / host.copied_bytes_per_cycle;
}

struct LayerWork {
  double macs;
  double elements;  ///< Those of its largest tensor.
  double inner_elements;
  std::optional<double> copied_bytes;
};

double pooled_taps(const Graph& graph, const Node& node, const ops::Pool& pool) {
  return elements(graph, node.outputs[0]) *
         static_cast<double>(pool.kernel_height * pool.kernel_width);
}

double cycles_by_rates(const Graph& graph, const Node& node, const LayerWork& work,
                       const Host& host) {
  double cycles = work.elements * host.cycles_per_element;
  if (work.macs > 0) {
    const bool floats = is_float(graph.type(node.inputs[0]).dtype);
    cycles = work.macs / (floats ? host.float_macs_per_cycle : host.integer_macs_per_cycle);
  } else if (const auto* pool = node.as<ops::Pool>()) {
    cycles = std::max(cycles, pooled_taps(graph, node, *pool) / host.integer_macs_per_cycle);
  } else if (work.copied_bytes) {
    cycles = *work.copied_bytes / host.copied_bytes_per_cycle;
  }
  return cycles + work.inner_elements * host.cycles_per_element;
}

/// Integer kernels pay for whole vectors, of 16 bytes or of 8 depthwise channels.
double product_instructions(const Graph& graph, const Node& node, double macs,
                            const KernelCosts& costs) {
  const DType dtype = graph.type(node.inputs[0]).dtype;
  const double results = elements(graph, node.outputs[0]);
  const auto whole = [](double count, double lanes) { return std::ceil(count / lanes) * lanes; };
  const Shape& kernel = graph.type(node.inputs[1]).shape;
  const auto* conv = node.as<ops::Conv>();
  const bool is_depthwise = conv && conv->groups > 1 && kernel[3] == 1;
  const double depth = macs / results;
  double count = results * costs.per_result;
  if (conv && !is_depthwise && kernel[1] * kernel[2] > 1)
    count += vectors(graph, node.outputs[0]) * static_cast<double>(kernel[1]) * costs.per_patch_row;
  if (is_float(dtype))
    return count + macs * (is_depthwise ? costs.per_other_element : costs.per_float_mac);
  if (is_depthwise) {
    return count + vectors(graph, node.outputs[0]) * whole(static_cast<double>(kernel[0]), 8) *
                       depth * costs.per_depthwise_mac;
  }
  const bool has_bytes = byte_width(dtype) == 1 && !is_recurrent(node);
  return count + results * (has_bytes ? whole(depth, 16) * costs.per_mac8
                                      : whole(depth, 8) * costs.per_mac16);
}

/// Whether it is a function of one byte, beside constants of one element.
bool is_look_up(const Graph& graph, const Node& node) {
  const auto varies = [&](ValueId id) {
    return !graph.values[id].is_constant() || elements(graph, id) > 1;
  };
  return node.traits().is_elementwise && std::ranges::count_if(node.inputs, varies) == 1 &&
         byte_width(graph.type(node.inputs[0]).dtype) == 1 &&
         byte_width(graph.type(node.outputs[0]).dtype) == 1;
}

double instructions(const Graph& graph, const Node& node, const LayerWork& work,
                    const KernelCosts& costs) {
  const double inner = work.inner_elements *
                       (node.as<ops::Lstm>() ? costs.per_lstm_operation : costs.per_other_element);
  if (work.macs > 0) return inner + product_instructions(graph, node, work.macs, costs);
  if (work.copied_bytes) return *work.copied_bytes * costs.per_copied_byte;
  const bool is_quantised = !node.outputs.empty() && graph.type(node.outputs[0]).quant;
  const auto* pool = node.as<ops::Pool>();
  if (pool || node.as<ops::Reduce>()) {
    const double taps = pool ? pooled_taps(graph, node, *pool) : work.elements;
    if (!is_quantised) return taps * costs.per_other_element;
    const bool scales = !pool || pool->kind != ops::Pool::Kind::Max;
    return taps * costs.per_pooled_tap +
           (scales ? elements(graph, node.outputs[0]) * costs.per_result : 0);
  }
  if (is_quantised && is_look_up(graph, node)) return work.elements * costs.per_look_up;
  const bool has_vectors =
      is_quantised && (node.as<ops::Binary>() || node.traits().converts || node.as<ops::Softmax>());
  return inner +
         work.elements * (has_vectors ? costs.per_quantised_element : costs.per_other_element);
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
  const LayerWork work{cost.macs, largest, inner_elements(graph, node),
                       copied_bytes(graph, node, written)};
  double cycles = host.kernels ? host.kernels->cycles_per_instruction *
                                     instructions(graph, node, work, *host.kernels)
                               : cycles_by_rates(graph, node, work, host);
  if (host.shares_weight_memory || (host.kernels && target.npu)) {
    double weights = 0;
    for (const ValueId id : cost.macs > 0 ? node.inputs : std::vector<ValueId>())
      weights += graph.values[id].is_constant() ? static_cast<double>(graph.type(id).bytes()) : 0;
    cycles = std::max(
        cycles, weights / target.constants.bytes_per_cycle * host.clock_hz / target.clock_hz());
  }
  const double start = host.kernels ? host.kernels->cycles_per_instruction * host.kernels->per_layer
                                    : host.operator_cycles;
  cost.cycles = (cycles + start) * target.clock_hz() / host.clock_hz;
  if (node.as<ops::Loop>()) {
    const Graph body = body_with_constants(graph, node);
    HostCost once = host_cost(body, target);
    once.cycles +=
        port_bytes(body) * cycles_per_copied_byte(host) * target.clock_hz() / host.clock_hz;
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
