// The normalisations, as reductions and arithmetic.
#include <limits>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/operators.hpp"
#include "graph/ops/normalise.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/rules.hpp"

namespace tg::onnx {
namespace {

using namespace ops;
using enum Binary::Kind;
using enum Unary::Kind;

/// Float16 would lose a small epsilon, and overflow in squares.
ValueId precise(Builder& builder, ValueId x) {
  return builder.dtype(x) == DType::F16 ? builder.cast(x, DType::F32) : x;
}

ValueId mean_of(Builder& builder, ValueId x, const Shape& axes) {
  return builder.reduce(Reduce::Kind::Mean, x, axes, /*keep_axes=*/true);
}

ValueId inverse_deviation(Builder& builder, const Call& call, ValueId variance) {
  return builder.unary(Rsqrt, builder.plus(variance, call.real("epsilon", 1e-5F)));
}

/// x with mean 0 and variance 1 over `axes`, and the statistics in at least single precision.
struct Standardised {
  ValueId result;
  ValueId mean;
  ValueId variance;
  ValueId gain;
};

Standardised standardise(Builder& builder, const Call& call, ValueId x, const Shape& axes) {
  const ValueId wide = precise(builder, x);
  const ValueId mean = mean_of(builder, wide, axes);
  const ValueId centred = builder.binary(Sub, wide, mean);
  const ValueId variance = mean_of(builder, builder.binary(Mul, centred, centred), axes);
  const ValueId gain = inverse_deviation(builder, call, variance);
  return {builder.cast(builder.binary(Mul, centred, gain), builder.dtype(x)), mean, variance, gain};
}

/// A vector shaped to broadcast along the second axis of x.
ValueId per_channel(Builder& builder, ValueId vector, ValueId x) {
  const Shape shape = builder.shape(x);
  if (shape.size() < 2) bad_input("its input {} has no channel axis", list_text(shape));
  Shape extents(shape.size() - 1, 1);
  extents[0] = shape[1];
  return builder.reshape(vector, extents);
}

/// Applies the node's second and third inputs to each channel.
ValueId scale_and_shift(Builder& builder, const Call& call, ValueId x) {
  const auto parameter = [&](size_t index) {
    return builder.cast(per_channel(builder, call.input(index), x), builder.dtype(x));
  };
  const ValueId scaled = builder.binary(Mul, x, parameter(1));
  return builder.binary(Add, scaled, parameter(2));
}

Shape all_but_channels(int rank) {
  Shape axes = axes_from(2, rank);
  axes.insert(axes.begin(), 0);
  return axes;
}

Results batch_normalization_in_training(Builder& builder, const Call& call) {
  const Standardised batch =
      standardise(builder, call, call.input(0), all_but_channels(builder.rank(call.input(0))));
  const double momentum = call.real("momentum", 0.9F);
  const auto running = [&](ValueId old, ValueId now) {
    now = builder.times(builder.cast(builder.reshape(now, builder.shape(old)), builder.dtype(old)),
                        1 - momentum);
    return builder.binary(Add, builder.times(old, momentum), now);
  };
  return {scale_and_shift(builder, call, batch.result), running(call.input(3), batch.mean),
          running(call.input(4), batch.variance)};
}

Results batch_normalization(Builder& builder, const Call& call) {
  if (call.flag("training_mode")) return batch_normalization_in_training(builder, call);
  const ValueId x = call.input(0);
  const auto parameter = [&](size_t index) {
    const ValueId given = call.input(index);
    return precise(builder, call.flag("spatial", true) ? per_channel(builder, given, x) : given);
  };
  const ValueId deviation =
      builder.unary(Sqrt, builder.plus(parameter(4), call.real("epsilon", 1e-5F)));
  const ValueId scale = builder.binary(Div, parameter(1), deviation);
  const ValueId scaled_mean = builder.binary(Mul, parameter(3), scale);
  const ValueId shift = builder.binary(Sub, parameter(2), scaled_mean);
  const ValueId scaled = builder.binary(Mul, x, builder.cast(scale, builder.dtype(x)));
  return {builder.binary(Add, scaled, builder.cast(shift, builder.dtype(x)))};
}

Results instance_normalization(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  return {scale_and_shift(builder, call,
                          standardise(builder, call, x, axes_from(2, builder.rank(x))).result)};
}

Results group_normalization(Builder& builder, const Call& call) {
  const Shape shape = builder.shape(call.input(0));
  const int64_t groups = call.integer("num_groups");
  if (shape.size() < 2 || groups < 1 || shape[1] % groups != 0)
    bad_input("{} has no {} groups of channels", list_text(shape), groups);
  ValueId x = builder.reshape(call.input(0), {shape[0], groups, span_count(shape, 1) / groups});
  x = standardise(builder, call, x, {2}).result;
  // Before opset 21 there is a scale for each group.
  if (builder.shape(call.input(1)) != Shape{shape[1]})
    return {builder.reshape(scale_and_shift(builder, call, x), shape)};
  return {scale_and_shift(builder, call, builder.reshape(x, shape))};
}

Shape layer_axes(const Builder& builder, const Call& call) {
  const int rank = builder.rank(call.input(0));
  return axes_from(normal_axis(call.integer("axis", -1), rank), rank);
}

Results layer_normalization(Builder& builder, const Call& call) {
  const Standardised layer = standardise(builder, call, call.input(0), layer_axes(builder, call));
  ValueId y = builder.binary(Mul, layer.result, call.input(1));
  if (call.has_input(2)) y = builder.binary(Add, y, call.input(2));
  if (call.output_count() == 1) return {y};
  const DType stash = dtype_of(call.integer("stash_type", 1));
  return {y, builder.cast(layer.mean, stash), builder.cast(layer.gain, stash)};
}

ValueId scaled_by_rms(Builder& builder, const Call& call, ValueId given, ValueId gain) {
  const ValueId x = precise(builder, given);
  Normalise op;
  op.axes = layer_axes(builder, call);
  op.epsilon = call.real("epsilon", 1e-5F);
  const ValueId unit =
      builder.import().options.is_for_host && op.epsilon > 0 && builder.dtype(x) == DType::F32
          ? builder.add(op, {x})
          : builder.binary(Mul, x,
                           inverse_deviation(builder, call,
                                             mean_of(builder, builder.binary(Mul, x, x), op.axes)));
  return builder.binary(Mul, builder.cast(unit, builder.dtype(gain)), gain);
}

Results rms_normalization(Builder& builder, const Call& call) {
  return {scaled_by_rms(builder, call, call.input(0), call.input(1))};
}

/// The normalisation of the sum of an input, a residual and any bias. The fourth output is that
/// sum.
template <bool kCentres>
Results skip_normalization(Builder& builder, const Call& call) {
  if (call.has_output(1) || call.has_output(2)) unsupported("it must not give its statistics");
  ValueId sum = builder.binary(Add, call.input(0), call.input(1));
  if (const auto bias = call.optional_input(kCentres ? 4 : 3))
    sum = builder.binary(Add, sum, *bias);
  if (!call.has("epsilon")) unsupported("it must state its epsilon");
  const ValueId y =
      kCentres ? call.as("LayerNormalization", {sum, call.input(2), call.optional_input(3)})[0]
               : scaled_by_rms(builder, call, sum, call.input(2));
  return {y, y, y, sum};
}

Results mean_variance_normalization(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const Shape axes =
      normal_axes(call.has("axes") ? call.integers("axes") : Shape{0, 2, 3}, builder.rank(x));
  const ValueId centred = builder.binary(Sub, x, mean_of(builder, x, axes));
  const ValueId deviation =
      builder.unary(Sqrt, mean_of(builder, builder.binary(Mul, centred, centred), axes));
  return {builder.binary(Div, centred, builder.plus(deviation, 1e-9))};
}

Results lp_normalization(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const int64_t p = call.integer("p", 2);
  expect_range("p", p, 1, 2);
  const int64_t axis = normal_axis(call.integer("axis", -1), builder.rank(x));
  const ValueId terms = p == 1 ? builder.unary(Abs, x) : builder.binary(Mul, x, x);
  ValueId norm = builder.reduce(Reduce::Kind::Sum, terms, {axis}, /*keep_axes=*/true);
  if (p == 2) norm = builder.unary(Sqrt, norm);
  // Zeros stay zeros.
  const float tiny = builder.dtype(x) == DType::F16 ? 0x1p-24F : std::numeric_limits<float>::min();
  return {builder.binary(Div, x, builder.clamp(norm, {tiny}))};
}

Results local_response_normalization(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const Shape shape = builder.shape(x);
  Pool op;
  op.kind = Pool::Kind::Average;
  op.kernel_height = call.integer("size");
  expect_range("size", op.kernel_height, 1, 1 << 12);
  const int64_t places = span_count(shape, 2);
  ValueId energy = builder.reshape(builder.binary(Mul, x, x), {shape[0], shape[1], 1, places});
  energy =
      builder.add(op, {builder.pad(energy, 1, (op.kernel_height - 1) / 2, op.kernel_height / 2)});
  energy = builder.plus(builder.times(builder.reshape(energy, shape), call.real("alpha", 1e-4F)),
                        call.real("bias", 1));
  return {builder.binary(Div, x,
                         builder.binary(Pow, energy, builder.scalar(call.real("beta", 0.75F), x)))};
}

constexpr Operator kNormalisationOperators[] = {
    {"BatchNormalization", batch_normalization, 5, "epsilon momentum spatial training_mode"},
    {"InstanceNormalization", instance_normalization, 3, "epsilon"},
    {"GroupNormalization", group_normalization, 3, "epsilon num_groups stash_type"},
    {"LayerNormalization", layer_normalization, 3, "axis epsilon stash_type"},
    {"RMSNormalization", rms_normalization, 2, "axis epsilon stash_type"},
    {"SimplifiedLayerNormalization", rms_normalization, 2, "axis epsilon stash_type"},
    {"com.microsoft.SkipLayerNormalization", skip_normalization<true>, 5, "epsilon"},
    {"com.microsoft.SkipSimplifiedLayerNormalization", skip_normalization<false>, 4, "epsilon"},
    {"MeanVarianceNormalization", mean_variance_normalization, 1, "axes"},
    {"LpNormalization", lp_normalization, 1, "axis p"},
    {"LRN", local_response_normalization, 1, "alpha beta bias size"},
};

}  // namespace

std::span<const Operator> normalisation_operators() { return kNormalisationOperators; }

}  // namespace tg::onnx
