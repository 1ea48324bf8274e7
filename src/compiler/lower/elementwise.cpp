#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "base/error.hpp"
#include "base/sigmoid16.hpp"
#include "compiler/lower/logic.hpp"
#include "compiler/lower/operators.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/unary.hpp"

namespace tg::compiler {
namespace {

using enum Vector::Kind;

/// Whether the larger of rescale(x, positive) and rescale(x * slope, negative) is the first for
/// each x >= 0 of the input, and the second for each other.
bool is_larger_part(const View& x, Scale positive, const std::set<int64_t>& slopes,
                    Scale negative) {
  constexpr size_t kMostValues = 1 << 18;
  if (slopes.empty() || slopes.size() << (8 * byte_width(x.type)) > kMostValues) return false;
  for (const int64_t slope : slopes) {
    for (int64_t value = lowest(x.type) - x.zero_point; value <= highest(x.type) - x.zero_point;
         ++value) {
      const int64_t lead = rescale(value, positive, Rounding::Double) -
                           rescale(value * slope, negative, Rounding::Double);
      if (value >= 0 ? lead < 0 : lead > 0) return false;
    }
  }
  return true;
}

/// Emits two_slopes() as one LeakyRelu kernel, if the NPU has one that gives the same numbers.
bool as_leaky_relu(Emitter& e, const View& x, Scale positive, int64_t slope, Scale negative,
                   ops::IntRange range) {
  using enum Lowerer::Slopes;
  const View out = e.output();
  const bool keeps_positives = positive == to_scale(1);
  const Lowerer::Slopes slopes = e.lowerer.abilities.slopes;
  if (slopes == None || (slopes == Negative && !keeps_positives) || slope <= 0 ||
      x.type != DType::I16 || x.shape != out.shape)
    return false;
  const Scale product =
      to_scale(std::ldexp(static_cast<double>(slope * negative.multiplier), -negative.shift));
  for (int64_t value = INT16_MIN; value < 0; ++value) {
    if (rescale(value, product, Rounding::Double) !=
        rescale(value * slope, negative, Rounding::Double))
      return false;
  }
  Vector like;
  like.kind = LeakyRelu;
  like.operands = {{.scale = keeps_positives ? Scale{} : positive}};
  e.unary(like, x, out, Finish::scaled(product).within(range));
  return true;
}

/// out = rescale(x, positive) where x >= 0, and rescale(x * slope, negative) elsewhere. `slopes`
/// are the values of `slope`, less its zero point, if they are known.
void two_slopes(Emitter& e, const View& x, Scale positive, const View& slope, Scale negative,
                const std::set<int64_t>& slopes, ops::IntRange range) {
  if (slopes.size() == 1 && as_leaky_relu(e, x, positive, *slopes.begin(), negative, range)) return;
  const View out = e.output();
  if (x.shape == out.shape && is_larger_part(x, positive, slopes, negative)) {
    e.method = "as the larger of two lines";
    const View left = e.temporary(out.type, out.shape, out.zero_point);
    e.binary(Mul, x, slope, left, Finish::scaled(negative));
    const View right = e.temporary(out.type, out.shape, out.zero_point);
    e.copy(x, right, Finish::scaled(positive));
    return e.binary(Max, left.raw(), right.raw(), out.raw(), Finish::scaled({}).within(range));
  }
  // Each part is zero where the other applies.
  e.method = "as the sum of its positive and its negative part";
  const View below = e.temporary(x.type, x.shape, x.zero_point);
  e.copy(x, below, Finish::scaled({}).within({lowest(x.type), x.zero_point}));
  const View left = e.temporary(out.type, out.shape, out.zero_point);
  e.binary(Mul, below, slope, left, Finish::scaled(negative));
  const View right = e.temporary(out.type, x.shape, out.zero_point);
  e.copy(x, right, Finish::scaled(positive).within({out.zero_point, highest(out.type)}));
  e.binary(Add, left, right, out, Finish::scaled({}).within(range));
}

void squared_difference(Emitter& e, const ops::AddScales& scales, ops::IntRange range) {
  const auto scaled = [&](const View& x, Scale scale) {
    // The operand with the larger step is only halved, which the lift can do.
    const bool is_halved = scales.left_shift > 0 && scale == to_scale(0.5);
    View lifted = e.temporary(DType::I32, x.shape);
    const int lift = scales.left_shift - (is_halved ? 1 : 0);
    e.copy(x, lifted, Finish::scaled({int64_t{1} << lift, 0}, Rounding::HalfUp));
    if (is_halved) return lifted;
    View result = e.temporary(DType::I32, x.shape);
    e.rescale_wide(lifted, scale, result);
    return result;
  };
  const View a = scaled(e.input(0), scales.a);
  const View difference = e.wide(Sub, a, scaled(e.input(1), scales.b));
  e.rescale_wide(e.wide(Mul, difference, difference), scales.output, e.output(), range);
}

}  // namespace

// An operation with a constant for each of a few channels wastes most of the output unit, unless
// several pixels count as one.
void combine_inputs(Emitter& e, Vector::Kind kind, bool is_raw, const Finish& finish,
                    const OperandScales& scales) {
  const auto seen = [&](const View& view) { return is_raw ? view.raw() : view; };
  const View out = seen(e.output());
  const std::array<View, 2> operands{seen(e.input(0)), seen(e.input(1))};
  std::vector<std::function<void()>> alternatives{
      [&] { e.binary(kind, operands[0], operands[1], out, finish, scales); }};
  const int64_t channels = out.shape.empty() ? 1 : out.shape.back();
  const int64_t width = out.shape.size() > 1 ? out.shape.end()[-2] : 1;
  const int64_t pixels = std::gcd(width, kBrickChannels / std::gcd(channels, kBrickChannels));
  for (const size_t side : {0, 1}) {
    const Value& constant = e.graph.values[e.node.inputs[side]];
    if (pixels == 1 || channels == 1 || channels > kBrickChannels || !constant.is_constant() ||
        constant.type.elements() != channels || constant.type.shape.back() != channels ||
        operands[1 - side].shape != out.shape) {
      continue;
    }
    alternatives.emplace_back([&, side] {
      e.method = "with neighbouring pixels folded into its channels";
      Shape shape = out.shape;
      shape.back() *= pixels;
      shape.end()[-2] /= pixels;
      const std::vector<int64_t> once = constant.constant().ints();
      std::vector<int64_t> repeated;
      for (int64_t i = 0; i < pixels; ++i)
        repeated.insert(repeated.end(), once.begin(), once.end());
      std::array<View, 2> folded;
      folded[side] = e.constant(Tensor::from_ints({constant.type.dtype, {shape.back()}}, repeated))
                         .with_zero_point(operands[side].zero_point);
      folded[1 - side] = operands[1 - side].reshaped(shape);
      e.binary(kind, folded[0], folded[1], out.reshaped(shape), finish, scales);
    });
  }
  e.cheapest(alternatives);
}

void lower_binary(Emitter& e) {
  using Kind = ops::Binary::Kind;
  const auto& op = *e.node.as<ops::Binary>();
  if (!e.output_type().quant) return lower_plain_binary(e);
  const std::vector<TensorType> types = e.graph.types(e.node.inputs);
  const ops::IntRange range = op.bounds.stored(e.output_type());
  switch (op.kind) {
    case Kind::Add:
    case Kind::Sub: {
      const ops::AddScales scales = ops::add_scales(types[0], types[1], e.output_type());
      return combine_inputs(e, op.kind == Kind::Add ? Add : Sub, false,
                            Finish::scaled(scales.output).within(range),
                            {scales.left_shift, scales.a, scales.b});
    }
    case Kind::Mul:
      return combine_inputs(
          e, Mul, false,
          Finish::scaled(ops::mul_scale(types[0], types[1], e.output_type())).within(range));
    case Kind::Min:
    case Kind::Max:
      return combine_inputs(e, op.kind == Kind::Min ? Min : Max, true,
                            Finish::scaled({}).within(range));
    case Kind::Prelu: {
      const ops::PreluScales scales = ops::prelu_scales(types[0], types[1], e.output_type());
      std::set<int64_t> slopes;
      if (const Value& given = e.graph.values[e.node.inputs[1]]; given.is_constant()) {
        for (const int64_t slope : given.constant().ints())
          slopes.insert(slope - given.type.quant->zero_point());
      }
      return two_slopes(e, e.input(0), scales.positive, e.input(1), scales.negative, slopes, range);
    }
    default:  // Division and power are tables, and later kinds take no quantised types.
      TG_ASSERT(op.kind == Kind::SquaredDifference);
      return squared_difference(
          e, ops::squared_difference_scales(types[0], types[1], e.output_type()), range);
  }
}

void squash16(Emitter& e, bool is_tanh, Scale scale, const View& in, const View& out) {
  // Up to a shift of 31 the two rules agree, and Double is the one that vendors' streams have
  // here.
  Finish finish = Finish::scaled(scale, scale.shift <= 31 ? Rounding::Double : Rounding::HalfUp);
  if (!e.lowerer.abilities.has_built_in_sigmoid) {
    const std::vector<int16_t> pairs = sigmoid16_table(is_tanh);
    finish.table = e.table(DType::I16, Tensor::from_ints({DType::I16, {std::ssize(pairs)}},
                                                         Shape(pairs.begin(), pairs.end())))
                       .table;
    finish.stage.index_type = DType::I16;
  }
  finish.stage.function = is_tanh ? OutputStage::Function::Tanh : OutputStage::Function::Sigmoid;
  e.copy(in, out, finish);
}

void lower_unary(Emitter& e) {
  using Kind = ops::Unary::Kind;
  const auto& unary = *e.node.as<ops::Unary>();
  const TensorType& in = e.input_type();
  const TensorType& out = e.output_type();
  if (!out.quant) return e.unary(Abs, e.input(), e.output());  // No other function takes int32.
  if (unary.kind == Kind::Abs)
    return e.unary(Abs, e.input(), e.output(), Finish::scaled(ops::clamp_scale(in, out)));
  TG_ASSERT(in.dtype == DType::I16);  // Others are tables.
  if (unary.kind == Kind::LeakyRelu) {
    const ops::LeakyReluScales scales = ops::leaky_relu_scales(unary.alpha, in, out);
    const int64_t sign = unary.alpha < 0 ? -1 : 1;
    return two_slopes(e, e.input(), scales.positive, e.constant(in.dtype, {}, sign),
                      scales.negative, {sign}, ops::Bounds().stored(out));
  }
  if (const std::optional<Scale> scale = ops::sigmoid16_input_scale(unary, in, out))
    return squash16(e, unary.kind == Kind::Tanh, *scale, e.input(), e.output());
  e.copy(e.input(), e.output(), e.table16(ops::unary_table16(unary, in, out)));
}

void lower_clamp(Emitter& e) {
  const ops::IntRange range = e.node.as<ops::Clamp>()->bounds.stored(e.output_type());
  e.copy(e.input(), e.output(),
         Finish::scaled(ops::clamp_scale(e.input_type(), e.output_type())).within(range));
}

void lower_convert(Emitter& e) {
  e.copy(e.input(), e.output(),
         Finish::scaled(ops::requantise_scale(e.input_type(), e.output_type()),
                        e.node.as<ops::Convert>()->rounding()));
}

}  // namespace tg::compiler
