#include "quant/variables.hpp"

#include <algorithm>

#include "graph/ops/scratch.hpp"

namespace tg::quant {

std::optional<DType> variable_type(const Graph& graph, ValueId variable, const Choices& choices) {
  if (!is_quantisable(graph.type(variable))) return std::nullopt;
  const Uses uses(graph);
  const auto precision_of = [&](int index) {
    const bool stays =
        index == Uses::kNoProducer || treatment_of(graph, graph.nodes[index]) == Treatment::Keep;
    return stays ? Precision::Float32 : choices.format(index).activations;
  };
  Precision written = Precision::Int8;
  Precision read = Precision::Int8;
  for (const int access : uses.readers[variable]) {
    const Node& node = graph.nodes[access];
    if (node.as<ops::WriteState>()) {
      written = std::max(written, precision_of(uses.producer[node.inputs[1]]));
      continue;
    }
    if (!node.as<ops::ReadState>()) return std::nullopt;
    if (uses.is_output[node.outputs[0]]) read = Precision::Float32;
    for (const int reader : uses.readers[node.outputs[0]])
      read = std::max(read, precision_of(reader));
  }
  const Precision precision = std::min(written, read);
  return is_integer(precision) ? std::optional(dtype_of(precision)) : std::nullopt;
}

}  // namespace tg::quant
