#include "deploy/tflite_micro/host_obstacles.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "deploy/tflite_micro/micro.hpp"
#include "formats/tflite/export.hpp"
#include "formats/tflite/litert.hpp"
#include "formats/tflite/writer.hpp"
#include "graph/nested.hpp"
#include "graph/ops/scratch.hpp"

namespace tg::tflite {
namespace {

// The operators that we write and that NXP's delegate can compile for the NPU by itself.
constexpr Code kClaimedCodes[] = {Code::ABS,
                                  Code::ADD,
                                  Code::ARG_MAX,
                                  Code::AVERAGE_POOL_2D,
                                  Code::BATCH_TO_SPACE_ND,
                                  Code::CONCATENATION,
                                  Code::CONV_2D,
                                  Code::DEPTHWISE_CONV_2D,
                                  Code::EXP,
                                  Code::FULLY_CONNECTED,
                                  Code::GELU,
                                  Code::HARD_SWISH,
                                  Code::LEAKY_RELU,
                                  Code::LOG,
                                  Code::LOGISTIC,
                                  Code::MAXIMUM,
                                  Code::MAX_POOL_2D,
                                  Code::MEAN,
                                  Code::MINIMUM,
                                  Code::MUL,
                                  Code::PAD,
                                  Code::PRELU,
                                  Code::QUANTIZE,
                                  Code::RELU,
                                  Code::RELU6,
                                  Code::RESHAPE,
                                  Code::RESIZE_BILINEAR,
                                  Code::RESIZE_NEAREST_NEIGHBOR,
                                  Code::RSQRT,
                                  Code::SLICE,
                                  Code::SOFTMAX,
                                  Code::SPACE_TO_BATCH_ND,
                                  Code::SQUARED_DIFFERENCE,
                                  Code::STRIDED_SLICE,
                                  Code::SUB,
                                  Code::TANH,
                                  Code::TRANSPOSE,
                                  Code::TRANSPOSE_CONV,
                                  Code::UNIDIRECTIONAL_SEQUENCE_LSTM};

/// The delegate takes every operator that Vela could compile along with the `ethos-u` operators,
/// and then fails on the mixture. This goes by its tests of types and ranks alone, so it holds for
/// whatever sizes a release of it accepts.
std::optional<std::string> nxp_obstacle(const Graph& graph, const Node& node, const Operator& op) {
  // It looks each tensor's offset up as if the file had one subgraph.
  if (std::ranges::any_of(op.subgraphs, has_npu_calls))
    return "NXP's delegate cannot call the NPU within a branch";
  if (std::ranges::count(kClaimedCodes, op.code) == 0 || node.inputs.empty()) return std::nullopt;
  const TensorType& x = graph.type(node.inputs[0]);
  const bool needs_no_scale = op.code == Code::TRANSPOSE || op.code == Code::ARG_MAX;
  const bool is_integer = !is_float(x.dtype) && x.dtype != DType::Bool && x.dtype != DType::I64;
  if (!is_integer || x.rank() > 4 || !(x.quant || needs_no_scale)) return std::nullopt;
  return fmt::format("NXP's delegate claims an integer {} and then fails beside compiled operators",
                     op.name());
}

void add_obstacles(const Graph& graph, Runtime runtime, std::vector<HostObstacle>& all) {
  for (const Node& node : graph.nodes) {
    if (node.as<ops::Scratch>()) continue;
    try {
      const Operator op = to_operator(graph, node);
      if (runtime == Runtime::NxpDelegate) {
        if (auto lack = litert_obstacle(graph, node)) {
          all.push_back({node.layer(), "", *lack});
        } else if (auto why = nxp_obstacle(graph, node, op)) {
          all.push_back({node.layer(), "", *why, /*is_delegates=*/true});
        }
      } else if (auto why = micro_obstacle(graph, node)) {
        all.push_back({node.layer(), printable(op.name()), *why});
      }
      for (const Graph& inner : op.subgraphs) add_obstacles(inner, runtime, all);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported) throw;
      all.push_back({node.layer(), "", error.what()});
    }
  }
}

}  // namespace

std::vector<HostObstacle> host_obstacles(Graph graph, Runtime runtime) {
  expand_where_possible(graph);
  std::vector<HostObstacle> all;
  add_obstacles(graph, runtime, all);
  return all;
}

std::vector<HostObstacle> beyond(std::vector<HostObstacle> obstacles,
                                 std::span<const std::string> own_kernels) {
  std::erase_if(obstacles, [&](const HostObstacle& one) {
    return !one.kernel.empty() && std::ranges::count(own_kernels, one.kernel) > 0;
  });
  return obstacles;
}

}  // namespace tg::tflite
