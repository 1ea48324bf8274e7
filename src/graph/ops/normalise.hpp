#pragma once

#include "graph/op.hpp"
#include "graph/ops/table16.hpp"

namespace tg::ops {

/// gain * d / sqrt(mean(d * d) + epsilon), where d is x, or x - mean(x) if it centres. This is the
/// core of layer, RMS, L2, group and instance normalisation. TFLite has no such operator, so its
/// integer result is our own, which IntegerNormalisation defines.
struct Normalise final : OpBase<Normalise> {
  static constexpr std::string_view kName = "Normalise";

  /// The means are over these axes, which are consecutive.
  Shape axes;
  bool centres = false;
  float epsilon = 0;
  float gain = 1;
  /// Some models guard against zeros beside the root: they divide by max(root + root_offset,
  /// least_root). Integers add the squares of both to epsilon, which is close while they are small.
  float root_offset = 0;
  float least_root = 0;

  /// The shape as [before the axes, the axes, after them].
  std::array<int64_t, 3> parts(const Shape& shape) const;

  void fields(FieldVisitor& visitor) override;
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// The constants of a Normalise on integers. Its deviations have 16 bits and its sums 32:
///
///     x = (input - zero point) << lift
///     d = (x - rescale(sum(x), mean_scale)) >> deviation_shift, or x if it does not centre
///     v = sum(d * d) + epsilon
///     k = the most for which v << 2k fits 31 bits
///     output = d * look_up(inverse_roots, ((v << 2k) >> 15) - 2^15) >> (output_shift - k)
///
/// Shifts to the right round half up.
struct IntegerNormalisation {
  /// A sum goes in two stages, over groups of neighbours, of which the last may be short, and then
  /// over those sums. Each stage first shifts its terms so that 32 bits hold their sum. One stage
  /// would shift small squares to nothing.
  struct Stage {
    int64_t terms = 1;
    int shift = 0;
  };
  using Stages = std::array<Stage, 2>;

  static constexpr int kIndexShift = 15;

  int lift = 0;
  Stages sum;
  Scale mean_scale;
  int deviation_shift = 0;
  Stages sum_of_squares;
  int32_t epsilon = 1;
  Table16 inverse_roots{};
  int output_shift = 0;

  IntegerNormalisation(const Normalise& op, const TensorType& input, const TensorType& output);
};

}  // namespace tg::ops
