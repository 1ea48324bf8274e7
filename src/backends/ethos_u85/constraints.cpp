#include "compiler/lower/constraints.hpp"
#include "backends/ethos_u85/parts.hpp"
#include "base/text.hpp"
#include "compiler/lower/operators.hpp"
#include "compiler/lower/recurrent.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/scatter.hpp"
#include "graph/text.hpp"

namespace tg::ethos_u::u85 {
namespace {

Violation few_products(const NodeOnNpu& s) {
  const Shape& shape = s.out().shape;
  // A longer sum could pass 32 bits, or the limit on a channel's weights.
  const bool is_shallow =
      s.in().shape.back() <= std::min<int64_t>(16384, s.limits.weight_sum / UINT8_MAX);
  return unless(s.out().elements() / (shape.back() * shape.end()[-2]) <= 4096 && is_shallow,
                "{} and {}", describe(s.in()), describe(s.input(1).type));
}

Violation short_arg_max(const NodeOnNpu& s) {
  const Shape& shape = s.in().shape;
  const int64_t axis = s.node.as<ops::ArgMax>()->axis;
  const int64_t inner = element_count({shape.begin() + axis + 1, shape.end()});
  return unless(shape[axis] <= 1 << 15 && inner <= s.limits.extent, "axis {} of {}", axis,
                list_text(shape));
}

/// Indices that are known only at run time take a transfer for each position before their axis.
Violation few_transfers(const NodeOnNpu& s) {
  const auto* gather = s.node.as<ops::Gather>();
  if (gather && (s.input(1).is_constant() || compiler::is_table_lookup(s.graph, s.node)))
    return std::nullopt;
  const Shape& shape = s.in().shape;
  const int64_t outer = element_count({shape.begin(), shape.begin() + (gather ? gather->axis : 0)});
  const TensorType& indices = s.input(1).type;
  return unless(outer <= compiler::kMostIndexedTransfers &&
                    indices.elements() <= compiler::kMostTransferIndices &&
                    (indices.dtype == DType::I32 || indices.dtype == DType::I64),
                "{} and {}", describe(s.in()), describe(indices));
}

Violation replaces_rows(const NodeOnNpu& s) {
  return unless(s.node.as<ops::Scatter>()->kind == ops::Scatter::Kind::Replace &&
                    s.input(1).type.elements() > 0,
                "{} with {}", short_name(*s.node.op), describe(s.input(2).type));
}

Violation narrow_bias(const NodeOnNpu& s) {
  if (s.node.inputs.size() < 3 || s.in().dtype == DType::I16) return std::nullopt;
  for (const int64_t bias : s.input(2).constant().ints()) {
    if (bias != static_cast<int32_t>(bias)) return std::to_string(bias);
  }
  return std::nullopt;
}

}  // namespace

Constraints make_constraints() {
  Constraints all = compiler::with_lowering_constraints(
      {{{},
        "tensors must be int8, uint8 or int16",
        "quantise it with --calib, or cut the model before it with --outputs",
        compiler::narrow_integers}},
      {{{"MatMul"},
        "a product may have a depth of 16384, and 4096 batches",
        "split the layer",
        few_products},
       {compiler::weighted_operators(), "with 8-bit inputs, a bias must fit 32 bits",
        "quantise its weights with a wider scale", narrow_bias}});
  std::erase_if(all.rules, [](const Constraint& rule) {
    return rule.operators == OperatorNames{"ArgMax"} || rule.operators == OperatorNames{"Gather"} ||
           rule.operators == OperatorNames{"Resize"};
  });
  // Beyond this factor, TFLite's kernel for uint8 rounds its floats.
  all.rules.push_back({{"Resize"},
                       "linear resizing must enlarge by a power of two, up to 128",
                       "start from the float model, or use nearest-neighbour resizing",
                       [](const NodeOnNpu& s) { return compiler::exact_resize(s, 128); }});
  compiler::add_logic(all);
  compiler::add_recurrent_layers(all);
  all.operators.push_back("Scatter");
  all.rules.push_back({{"Scatter"},
                       "a scatter must replace rows, and have some",
                       "cut the model before it with --outputs",
                       replaces_rows});
  all.rules.push_back(
      {{"Gather", "Scatter"},
       "indices that are not constant must be at most 65535 of int32 or int64, "
       "with 256 positions before their axis; or have 8 bits, for a constant of 256 such numbers",
       "freeze them before the export, or split the layer",
       few_transfers});
  all.rules.push_back({{"ArgMax"},
                       "an arg-max may be over 32768 elements, with {extent} after its axis",
                       "cut the model before it with --outputs",
                       short_arg_max});
  return all;
}

}  // namespace tg::ethos_u::u85
