#include "timing/host.hpp"

#include <algorithm>

#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/if.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/npu_call.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/slice.hpp"

namespace tg::timing {
namespace {

double elements(const Graph& graph, ValueId id) {
  return static_cast<double>(graph.type(id).elements());
}

double macs_of(const Graph& graph, const Node& node) {
  if (node.as<ops::MatMul>()) {
    return elements(graph, node.outputs[0]) *
           static_cast<double>(graph.type(node.inputs[0]).shape.back());
  }
  const bool transposed = node.as<ops::ConvTranspose>();
  if (!transposed && !node.as<ops::Conv>() && !node.as<ops::FullyConnected>()) return 0;
  // Every weight meets every pixel: of the output, or for a transposed convolution of the input.
  const ValueId image = transposed ? node.inputs[0] : node.outputs[0];
  const auto channels = static_cast<double>(std::max<int64_t>(graph.type(image).shape.back(), 1));
  return elements(graph, image) / channels * elements(graph, node.inputs[1]);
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
  } else if (copies_runs(node)) {
    cycles = written / host.copied_bytes_per_cycle;
  }
  if (target.is_described()) {
    // Weights come from the same DRAM as the NPU's.
    double weights = 0;
    for (const ValueId id : cost.macs > 0 ? node.inputs : std::vector<ValueId>())
      weights += graph.values[id].is_constant() ? static_cast<double>(graph.type(id).bytes()) : 0;
    cycles = std::max(
        cycles, weights / target.constants.bytes_per_cycle * host.clock_hz / target.clock_hz());
  }
  cost.cycles = (cycles + host.operator_cycles) * target.clock_hz() / host.clock_hz;
  return cost;
}

double hand_over_cycles(int64_t arena_bytes, int64_t tensor_bytes, const Target& target) {
  const Host& host = target.host;
  const double caches = static_cast<double>(arena_bytes) / 1024 * host.cache_cycles_per_kib;
  const double copies =
      host.copies_tensors ? static_cast<double>(tensor_bytes) / host.copied_bytes_per_cycle : 0;
  return (host.call_cycles + caches + copies) * target.clock_hz() / host.clock_hz;
}

int64_t tensor_bytes(const Graph& graph, const Node& call) {
  int64_t bytes = 0;
  for (const ValueId id : std::span(call.inputs).subspan(ops::NpuCall::kFirstData))
    bytes += graph.type(id).bytes();
  for (const ValueId id : call.outputs) bytes += graph.type(id).bytes();
  return bytes;
}

}  // namespace tg::timing
