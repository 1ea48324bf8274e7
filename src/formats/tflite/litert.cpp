#include "formats/tflite/litert.hpp"

#include "base/error.hpp"
#include "formats/tflite/export.hpp"
#include "formats/tflite/kernels.hpp"
#include "formats/tflite/writer.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/scratch.hpp"

namespace tg::tflite {

std::optional<std::string> litert_obstacle(const Graph& graph, const Node& node) {
  if (node.inputs.empty() || node.as<ops::Scratch>() || node.as<ops::Foreign>())
    return std::nullopt;
  const Operator op = to_operator(graph, node);
  const Kernel* kernel = find_kernel(op.code);
  const DType dtype = graph.type(node.inputs[0]).dtype;
  if (kernel && !kernel->types.empty() && !has_type(kernel->types, dtype))
    return fmt::format("LiteRT's {} does not take {}", op.name(), dtype_name(dtype));
  if (op.code == Code::SUM && dtype == DType::I16 &&
      !graph.type(node.inputs[0]).same_encoding(graph.type(node.outputs[0])))
    return "LiteRT's SUM does not rescale int16";
  return std::nullopt;
}

std::vector<std::string> litert_obstacles(Graph graph) {
  std::vector<std::string> lines = expand_where_possible(graph);
  if (!lines.empty()) return lines;
  for (const Node& node : graph.nodes) {
    if (const auto why = litert_obstacle(graph, node))
      lines.push_back(fmt::format("{}: {}", describe(node), *why));
  }
  return lines;
}

ops::Foreign as_foreign(Builtin builtin, size_t input_count) {
  Operator op{builtin == Builtin::Where     ? Code::WHERE
              : builtin == Builtin::Reshape ? Code::RESHAPE
                                            : Code::NON_MAX_SUPPRESSION_V4};
  op.inputs.assign(input_count, {0});
  ops::Foreign foreign;
  foreign.format = kFormatName;
  foreign.type = op.name();
  foreign.reason = "it is LiteRT's own";
  foreign.payload = to_payload(op);
  return foreign;
}

}  // namespace tg::tflite
