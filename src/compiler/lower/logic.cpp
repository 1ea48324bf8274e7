#include "compiler/lower/logic.hpp"

#include <algorithm>
#include <utility>

#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/compare.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/unary.hpp"

namespace tg::compiler {
namespace {

using enum Vector::Kind;

bool reads_mask(const Emitter& e) {
  return std::ranges::any_of(e.node.inputs, [&](ValueId id) { return e.is_unmade(id); });
}

/// The Bool input `index` as a mask.
View input_mask(Emitter& e, size_t index) {
  const Value& value = e.graph.values[e.node.inputs[index]];
  if (value.is_constant()) {
    std::vector<int64_t> numbers = value.constant().ints();
    for (int64_t& number : numbers) number = -number;
    return e.constant(Tensor::from_ints({DType::I8, value.type.shape}, numbers));
  }
  if (e.is_unmade(e.node.inputs[index])) return e.input(index);
  View mask = e.temporary(DType::I8, value.type.shape);
  e.binary(NotEqual, e.input(index), e.constant(DType::I8, {}, 0), mask);
  return mask;
}

void write_flags(Emitter& e, const View& mask) {
  e.binary(And, mask, e.constant(DType::I8, {}, 1), e.output().raw());
}

/// Makes the node's Bool result from kind(a, b), which is a mask.
void write_condition(Emitter& e, Vector::Kind kind, const View& a, const View& b) {
  if (e.is_unmade(e.node.outputs[0])) return e.binary(kind, a, b, e.output());
  const View mask = e.temporary(DType::I8, e.output_type().shape);
  e.binary(kind, a, b, mask);
  write_flags(e, mask);
}

/// A number that `out` cannot hold keeps its low bits.
void change_type(Emitter& e, const View& in, const View& out) {
  Finish finish = Finish::scaled({});
  if (lowest(in.type) < lowest(out.type) || highest(in.type) > highest(out.type))
    finish.stage.clipping = OutputStage::Clipping::Never;
  e.binary(Add, in, e.constant(in.type, {}, 0), out, finish);
}

/// The clamp has only 16 bits, so each bound takes a kernel.
void bounded_arithmetic(Emitter& e, Vector::Kind kind, ops::IntRange range) {
  View a = e.input(0);
  View b = e.input(1);
  const auto then = [&](Vector::Kind next, int64_t bound) {
    a = e.wide(std::exchange(kind, next), a, b);
    b = e.number(bound);
  };
  if (range.min > INT32_MIN) then(Max, range.min);
  if (range.max < INT32_MAX) then(Min, range.max);
  e.binary(kind, a, b, e.output());
}

}  // namespace

bool gives_mask(const Lowering& lowering, const Emitter& e, const std::set<int>& own) {
  const ValueId id = e.node.outputs[0];
  if (e.output_type().dtype != DType::Bool || lowering.uses.is_output[id] ||
      !(e.node.as<ops::Compare>() || (e.node.as<ops::Binary>() && reads_mask(e))))
    return false;
  return std::ranges::all_of(lowering.uses.readers[id], [&](int index) {
    const Node& reader = e.graph.nodes[index];
    const bool gives_numbers =
        !reader.outputs.empty() && e.graph.type(reader.outputs[0]).dtype != DType::Bool;
    return own.contains(index) &&
           (reader.as<ops::Binary>() ||
            (gives_numbers && (reader.as<ops::Select>() || reader.as<ops::Cast>())));
  });
}

void lower_cast(Emitter& e) {
  if (e.input_type().dtype == e.output_type().dtype) return e.alias_output();
  const View in = e.input().raw();
  if (e.input_type().dtype == DType::Bool) return write_flags(e, in);
  if (e.output_type().dtype == DType::Bool)
    return write_condition(e, NotEqual, in, e.constant(in.type, {}, 0));
  change_type(e, in, e.output().raw());
}

void lower_compare(Emitter& e) {
  using Kind = ops::Compare::Kind;
  const View a = e.input(0).raw();
  const View b = e.input(1).raw();
  switch (e.node.as<ops::Compare>()->kind) {
    case Kind::Equal:
      return write_condition(e, Equal, a, b);
    case Kind::NotEqual:
      return write_condition(e, NotEqual, a, b);
    case Kind::Less:
      return write_condition(e, Greater, b, a);
    case Kind::LessEqual:
      return write_condition(e, GreaterEqual, b, a);
    case Kind::Greater:
      return write_condition(e, Greater, a, b);
    case Kind::GreaterEqual:
      return write_condition(e, GreaterEqual, a, b);
  }
}

void lower_select(Emitter& e) {
  e.method = "as bitwise operations with a mask";
  const View out = e.output().raw();
  View mask = input_mask(e, 0);
  if (byte_width(out.type) > 1) {
    const View wide = e.temporary(out.type, mask.shape);
    change_type(e, mask, wide);
    mask = wide;
  }
  const auto masked = [&](Vector::Kind kind, const View& x) {
    View part = e.temporary(out.type, ops::broadcast_shape(x.shape, mask.shape));
    e.binary(kind, x.raw(), mask, part);
    return part;
  };
  const View chosen = masked(And, e.input(1));
  e.binary(Or, chosen, masked(AndNot, e.input(2)), out);
}

void lower_plain_binary(Emitter& e) {
  using Kind = ops::Binary::Kind;
  static const std::map<Kind, Vector::Kind> kKernels = {
      {Kind::Add, Add}, {Kind::Sub, Sub}, {Kind::Mul, Mul}, {Kind::Div, Quotient}, {Kind::Min, Min},
      {Kind::Max, Max}, {Kind::And, And}, {Kind::Or, Or},   {Kind::Xor, Xor}};
  const auto& op = *e.node.as<ops::Binary>();
  const Vector::Kind kind = kKernels.at(op.kind);
  if (e.output_type().dtype == DType::I32)
    return bounded_arithmetic(e, kind, op.bounds.stored(e.output_type()));
  if (!reads_mask(e)) return e.binary(kind, e.input(0), e.input(1), e.output());
  const View a = input_mask(e, 0);
  write_condition(e, kind, a, input_mask(e, 1));
}

}  // namespace tg::compiler
