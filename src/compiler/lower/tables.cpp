#include "compiler/lower/tables.hpp"

#include <algorithm>
#include <numeric>

#include "graph/ops/cast.hpp"

namespace tg::compiler {
namespace {

constexpr int64_t kEntries = 256;
using Tables = std::map<int, TableNode>;

/// The one number that a constant repeats, if it does.
std::optional<Tensor> uniform_number(const Value& value) {
  if (!value.is_constant() || value.data->empty() ||
      (value.type.quant && value.type.quant->is_per_axis()) ||
      std::ranges::adjacent_find(*value.data, std::not_equal_to()) != value.data->end())
    return std::nullopt;
  return Tensor::from_bytes(value.type.with_shape({1}), {(*value.data)[0]});
}

/// Operands that are tables stand for their own source.
std::optional<TableNode> as_table(const Graph& graph, const Uses& uses, const Node& node,
                                  const Tables& earlier) {
  const TensorType& output = graph.type(node.outputs[0]);
  std::optional<ValueId> source;
  std::vector<Tensor> operands;
  // A constant is the source only if all operands are constants.
  const bool has_variable =
      !std::ranges::all_of(node.inputs, [&](ValueId id) { return graph.values[id].is_constant(); });
  for (const ValueId id : node.inputs) {
    const Value& value = graph.values[id];
    if (value.type.dtype != output.dtype) return std::nullopt;
    if (const std::optional<Tensor> number = uniform_number(value);
        number && (has_variable || source || operands.size() + 1 < node.inputs.size())) {
      operands.push_back(*number);
      continue;
    }
    if (value.type.elements() != output.elements()) return std::nullopt;
    const auto table = earlier.find(uses.producer[id]);
    const ValueId own = table == earlier.end() ? id : table->second.source;
    if (source.value_or(own) != own) return std::nullopt;
    source = own;
    operands.push_back(table == earlier.end() ? every_value(value.type) : table->second.entries);
  }
  const Tensor entries = Tensor::zeros(output.with_shape({kEntries}));
  node.op->evaluate(operands, {&entries, 1});
  return TableNode{source.value(), entries};
}

}  // namespace

Tensor every_value(const TensorType& type) {
  std::vector<int64_t> values(kEntries);
  std::iota(values.begin(), values.end(), lowest(type.dtype));
  return Tensor::from_ints(type.with_shape({kEntries}), values);
}

std::map<int, TableNode> find_tables(const Graph& graph, const Uses& uses,
                                     std::span<const int> nodes) {
  Tables tables;
  for (const int index : nodes) {
    const Node& node = graph.nodes[index];
    // A Cast that keeps the element type takes no kernel at all.
    if (!node.traits().is_elementwise || node.as<ops::Cast>()) continue;
    const DType type = graph.type(node.outputs[0]).dtype;
    if (type != DType::I8 && type != DType::U8) continue;
    if (std::optional<TableNode> table = as_table(graph, uses, node, tables))
      tables.emplace(index, std::move(*table));
  }
  for (auto& [index, table] : tables) {
    const ValueId result = graph.nodes[index].outputs[0];
    table.is_needed = uses.is_output[result] ||
                      std::ranges::any_of(uses.readers[result],
                                          [&](int reader) { return !tables.contains(reader); });
  }
  return tables;
}

}  // namespace tg::compiler
