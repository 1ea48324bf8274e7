#include "quant/plan.hpp"

#include <numeric>

#include "graph/ops/binary.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/unary.hpp"
#include "graph/state.hpp"
#include "graph/taps.hpp"
#include "quant/recurrent.hpp"
#include "quant/steps.hpp"

namespace tg::quant {
namespace {

using namespace ops;

bool is_8_bit(const TensorType& type) { return is_quantised(type) && byte_width(type.dtype) == 1; }

Treatment treatment_of_conversion(const Graph& graph, const Node& node) {
  const TensorType& from = graph.type(node.inputs[0]);
  const TensorType& to = graph.type(node.outputs[0]);
  if (is_quantisable(from) && is_quantisable(to)) return Treatment::Alias;
  if (!node.as<Convert>()) return Treatment::Keep;
  if (is_8_bit(from) && is_quantisable(to)) return Treatment::Dequantise;
  return is_quantisable(from) && is_8_bit(to) ? Treatment::Quantise : Treatment::Keep;
}

bool selects(const Node& node) {
  if (const auto* op = node.as<Binary>()) {
    return op->kind == Binary::Kind::Min || op->kind == Binary::Kind::Max;
  }
  if (const auto* op = node.as<Reduce>()) {
    return op->kind == Reduce::Kind::Min || op->kind == Reduce::Kind::Max;
  }
  return node.as<Pool>() || node.as<Resize>();
}

bool moves(const Node& node) { return node.traits().only_moves_data; }

struct Group {
  Range range;
  /// The encoding that the numbers come in, while all of the group's origins agree on one.
  std::optional<Encoding> inherited;
  bool has_origin = false;
  /// The encoding to which the model itself quantises the group.
  std::optional<Encoding> stated;

  void add_origin(const std::optional<Encoding>& encoding) {
    inherited = !has_origin || inherited == encoding ? encoding : std::nullopt;
    has_origin = true;
  }
};

}  // namespace

bool shares_encoding(Treatment treatment) {
  return treatment == Treatment::Selecting || treatment == Treatment::Moving ||
         treatment == Treatment::Alias;
}

bool shares_encoding(const Node& node) { return moves(node) || selects(node); }

Sets find_groups(const Graph& graph, const Choices& choices, DType dtype) {
  Sets groups(graph.values.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (accesses_variable(node)) {
      const ValueId contents = node.outputs.empty() ? node.inputs[1] : node.outputs[0];
      if (!graph.values[contents].is_constant()) groups.join(node.inputs[0], contents);
    }
    if (!choices.is_in(index, dtype) || !shares_encoding(treatment_of(graph, node))) continue;
    for (const ValueId id : node.inputs) {
      if (is_quantisable(graph.type(id)) && !graph.values[id].is_constant()) {
        groups.join(node.outputs[0], id);
      }
    }
  }
  join_steps(graph, groups);
  return groups;
}

bool is_quantisable(const TensorType& type) {
  return type.dtype == DType::F32 || type.dtype == DType::F16;
}

bool needs_exact_numbers(const Node& node) { return node.traits().needs_exact_numbers; }

bool has_form_in(const Graph& graph, const Node& node, DType dtype) {
  if (needs_exact_numbers(node)) return false;
  // This is asked once for each operand, and a Concat may have thousands.
  if (node.as<Concat>()) return true;
  // A rounded exponent is another function, and none at all for negative numbers.
  if (node.as<Binary>() && node.as<Binary>()->kind == Binary::Kind::Pow) {
    const Value& exponent = graph.values[node.inputs[1]];
    return exponent.is_constant() && exponent.constant().doubles() == std::vector{2.0};
  }
  const auto retyped = [&](const std::vector<ValueId>& ids) {
    std::vector<TensorType> types = graph.types(ids);
    for (TensorType& type : types) {
      if (!is_quantisable(type)) continue;
      type.dtype = dtype;
      if (!is_float(dtype)) type.quant = Quantisation::per_tensor(1, 0);
    }
    return types;
  };
  return !node.op->obstacle(retyped(node.inputs), retyped(node.outputs));
}

Treatment treatment_of(const Graph& graph, const Node& node) {
  if (node.traits().converts) return treatment_of_conversion(graph, node);
  if (node.inputs.empty() || !is_quantisable(graph.type(node.inputs[0]))) return Treatment::Keep;
  if (has_weights(node)) {
    const auto is_float_constant = [&](ValueId id) {
      return graph.values[id].is_constant() && is_quantisable(graph.type(id));
    };
    return std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_float_constant)
               ? Treatment::Weighted
               : Treatment::Keep;
  }
  if (is_float_recurrence(graph, node)) return Treatment::Requantising;
  if (!has_form_in(graph, node, DType::I8)) return Treatment::Keep;
  return moves(node)     ? Treatment::Moving
         : selects(node) ? Treatment::Selecting
                         : Treatment::Requantising;
}

Encoding as_bytes_of(const TensorType& type, DType dtype) {
  Encoding encoding{dtype, *type.quant};
  for (int32_t& zero_point : encoding.quant.zero_points)
    zero_point += static_cast<int32_t>(lowest(dtype) - lowest(type.dtype));
  return encoding;
}

std::optional<Encoding> fixed_encoding(const Graph& graph, const Node& node, DType dtype,
                                       Scales scales) {
  const auto* unary = node.as<Unary>();
  const bool is_sigmoid = unary && unary->kind == Unary::Kind::Sigmoid;
  if (node.as<Softmax>() || is_sigmoid || (unary && unary->kind == Unary::Kind::Tanh)) {
    if (dtype == DType::I16) return Encoding{dtype, Quantisation::per_tensor(0x1p-15F, 0)};
    // No integer softmax writes anything else, whatever the scheme.
    const bool is_unsigned = node.as<Softmax>() || (is_sigmoid && scales == Scales::Asymmetric);
    return as_bytes_of({DType::I8,
                        {},
                        is_unsigned ? Quantisation::per_tensor(0x1p-8F, INT8_MIN)
                                    : Quantisation::per_tensor(0x1p-7F, 0)},
                       dtype);
  }
  if (dtype == DType::I16) return std::nullopt;
  const Treatment treatment = treatment_of(graph, node);
  if (treatment == Treatment::Dequantise) return as_bytes_of(graph.type(node.inputs[0]), dtype);
  if (treatment == Treatment::Quantise) return as_bytes_of(graph.type(node.outputs[0]), dtype);
  return std::nullopt;
}

std::vector<std::optional<Encoding>> choose_encodings(const Graph& graph, const Ranges& ranges,
                                                      const Choices& choices, DType dtype) {
  Sets groups = find_groups(graph, choices, dtype);
  std::vector<Group> by_leader(graph.values.size());
  const auto group_of = [&](ValueId id) -> Group& { return by_leader[groups.leader(id)]; };
  for (ValueId id = 0; id < std::ssize(ranges); ++id) group_of(id).range.include(ranges[id]);
  for (const ValueId id : graph.inputs) group_of(id).add_origin(std::nullopt);

  const Uses uses(graph);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const Treatment treatment = treatment_of(graph, node);
    // A variable holds what is written to it, and its first contents.
    if (node.as<ReadState>() || (is_variable(node) && starts_by_default(graph, node))) continue;
    if (dtype != DType::I16 && treatment == Treatment::Quantise &&
        uses.readers[node.inputs[0]].size() == 1 && !uses.is_output[node.inputs[0]]) {
      group_of(node.inputs[0]).stated = as_bytes_of(graph.type(node.outputs[0]), dtype);
    }
    if (!shares_encoding(treatment) || !choices.is_in(index, dtype)) {
      const std::optional<Encoding> fixed =
          choices.is_in(index, dtype) ? fixed_encoding(graph, node, dtype, choices.scheme.scales)
                                      : std::nullopt;
      for (const ValueId id : node.outputs) group_of(id).add_origin(fixed);
      continue;
    }
    for (const ValueId id : node.inputs) {
      if (!graph.values[id].is_constant() || !is_quantisable(graph.type(id))) continue;
      Group& group = group_of(node.outputs[0]);
      group.add_origin(std::nullopt);
      // The samples need not have picked every row of a table.
      if (node.as<Gather>()) group.range.include(Range::of(graph.values[id].constant()));
    }
  }

  std::vector<std::optional<Encoding>> encodings;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    const Group& group = group_of(id);
    std::optional<Encoding>& encoding =
        encodings.emplace_back(group.inherited ? group.inherited : group.stated);
    if (!encoding && !ranges.empty())
      encoding = activation_encoding(group.range, dtype, choices.scheme.scales);
  }
  return encodings;
}

}  // namespace tg::quant
