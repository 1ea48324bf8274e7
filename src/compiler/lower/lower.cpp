#include "compiler/lower/lower.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "compiler/lower/logic.hpp"
#include "compiler/lower/operators.hpp"
#include "compiler/lower/recurrent.hpp"
#include "compiler/lower/tables.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/ops/unary.hpp"
#include "graph/state.hpp"

namespace tg::compiler {

namespace {

/// Whether a table's kernel will be folded into the kernel of a layer with weights, and so be free.
bool is_foldable(const Lowering& lowering, const std::set<int>& own, ValueId source) {
  const int producer = lowering.uses.producer[source];
  if (!own.contains(producer) || lowering.uses.is_output[source] ||
      lowering.uses.readers[source].size() != 1)
    return false;
  const Node& node = lowering.graph.nodes[producer];
  return node.as<ops::Conv>() || node.as<ops::FullyConnected>();
}

/// Whether a value's bytes were there before this call. A Cast may only have relabelled them.
bool is_from_outside(const Lowering& lowering, const std::set<int>& own, ValueId id) {
  const int producer = lowering.uses.producer[id];
  if (!own.contains(producer)) return true;
  const Node& node = lowering.graph.nodes[producer];
  return node.as<ops::Cast>() && !own.contains(lowering.uses.producer[node.inputs[0]]) &&
         lowering.graph.type(node.inputs[0]).dtype == lowering.graph.type(id).dtype;
}

void look_up(Emitter& e, const TableNode& table, bool is_folded) {
  const auto by_table = [&] {
    const View out = e.output().raw();
    e.copy(e.view(table.source).raw().reshaped(out.shape), out, e.table(out.type, table.entries));
  };
  // Plain arithmetic can be faster than a table that replaces nothing else.
  const auto* binary = e.node.as<ops::Binary>();
  const auto* unary = e.node.as<ops::Unary>();
  const bool has_arithmetic =
      binary ? binary->kind != ops::Binary::Kind::Div && binary->kind != ops::Binary::Kind::Pow
             : !unary || unary->kind == ops::Unary::Kind::Abs;
  const bool is_alone = std::ranges::all_of(e.node.inputs, [&](ValueId id) {
    return id == table.source || e.graph.values[id].is_constant();
  });
  if (!has_arithmetic || !is_alone || is_folded || !e.output_type().quant) return by_table();
  e.cheapest({by_table, [&] { e.lowerer.lower(e); }});
}

/// Whether `node` only transposes the right operand of a product among `nodes`, which has to
/// reorder it anyway.
bool is_left_to_product(const Lowering& lowering, const Node& node, std::span<const int> nodes) {
  if (!node.as<ops::Transpose>()) return false;
  const ValueId id = node.outputs[0];
  const std::vector<int>& readers = lowering.uses.readers[id];
  if (lowering.uses.is_output[id] || readers.size() != 1) return false;
  const Node& reader = lowering.graph.nodes[readers[0]];
  return reader.as<ops::MatMul>() && reader.inputs[0] != id &&
         std::ranges::count(nodes, readers[0]) > 0;
}

}  // namespace

void lower_to_integer_kernels(Emitter& emitter) {
  static const std::map<std::string_view, void (*)(Emitter&)> kLowerings = {
      {"ArgMax", lower_arg_max},
      {"Binary", lower_binary},
      {"Cast", lower_cast},
      {"Clamp", lower_clamp},
      {"Compare", lower_compare},
      {"Concat", lower_concat},
      {"Conv", lower_conv},
      {"ConvTranspose", lower_conv_transpose},
      {"Convert", lower_convert},
      {"FullyConnected", lower_fully_connected},
      {"Gather", lower_gather},
      {"Lstm", lower_lstm},
      {"MatMul", lower_matmul},
      {"Normalise", lower_normalise},
      {"Pad", lower_pad},
      {"Pool", lower_pool},
      {"Reduce", lower_reduce},
      {"Rescale", lower_rescale},
      {"RescaledBinary", lower_rescaled_binary},
      {"Reshape", [](Emitter& e) { e.alias_output(); }},
      {"Resize", lower_resize},
      {"Scatter", lower_scatter},
      {"Select", lower_select},
      {"Slice", lower_slice},
      {"Softmax", lower_softmax},
      {"Svdf", lower_svdf},
      {"Table", lower_table},
      {"Transpose", lower_transpose},
      {"Unary", lower_unary},
  };
  const auto lowering = kLowerings.find(emitter.node.op->name());
  TG_ASSERT(lowering != kLowerings.end());
  lowering->second(emitter);
}

std::vector<std::string> lower(const Lowering& lowering, std::span<const int> nodes) {
  const std::map<int, TableNode> tables = find_tables(lowering.graph, lowering.uses, nodes);
  std::vector<std::string> methods;
  std::map<ValueId, View> unmade;
  const std::set<int> own(nodes.begin(), nodes.end());
  for (const int index : nodes) {
    const Node& node = lowering.graph.nodes[index];
    Emitter e(lowering, node, unmade);
    if (accesses_variable(node)) {
      lower_variable_access(e);
      methods.emplace_back();
      continue;
    }
    e.input_is_from_outside = is_from_outside(lowering, own, node.inputs[0]);
    e.output_goes_outside = lowering.uses.is_output[node.outputs[0]] ||
                            !std::ranges::all_of(lowering.uses.readers[node.outputs[0]],
                                                 [&](int reader) { return own.contains(reader); });
    if (gives_mask(lowering, e, own))
      unmade[node.outputs[0]] = e.temporary(DType::I8, e.output_type().shape);
    const auto table = tables.find(index);
    if (is_left_to_product(lowering, node, nodes)) {
      unmade[node.outputs[0]] = e.input().transposed(node.as<ops::Transpose>()->order);
      e.method = "as part of the product that reads it";
    } else if (table == tables.end()) {
      in_context([&] { return describe(node); }, [&] { e.lowerer.lower(e); });
    } else if (table->second.is_needed) {
      look_up(e, table->second, is_foldable(lowering, own, table->second.source));
    } else {
      e.method = "as part of a later layer's table";
    }
    e.check_engine();
    methods.push_back(e.method);
  }
  return methods;
}

void add_token_kernel(const Lowering& lowering, int last_node) {
  const std::map<ValueId, View> unmade;
  Emitter e(lowering, lowering.graph.nodes[last_node], unmade);
  e.copy(e.constant(DType::I8, {1}, 0), e.temporary(DType::I8, {1}));
}

}  // namespace tg::compiler
