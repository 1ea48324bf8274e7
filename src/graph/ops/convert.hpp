#pragma once

#include "base/fixed_point.hpp"
#include "graph/op.hpp"

namespace tg::ops {

/// Gives the input's real numbers in the output's declared type: it quantises, dequantises or
/// requantises.
struct Convert final : OpBase<Convert> {
  static constexpr std::string_view kName = "Convert";

  /// How a float becomes an integer: TFLite rounds halves away from zero, ONNX to even.
  enum class Ties : uint8_t { AwayFromZero, ToEven };
  Ties ties = Ties::AwayFromZero;
  /// Between quantised types. It is closer to ONNX; only an NPU or a package can hold it.
  bool rounds_once = false;
  /// It quantises floats by multiplying with the scale's reciprocal, as ExecuTorch does. Only a
  /// compiled model has this.
  bool by_reciprocal = false;

  Rounding rounding() const { return rounds_once ? Rounding::HalfUp : Rounding::Double; }

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.is_elementwise = true, .converts = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// Between per-tensor quantisations, Convert is rescale(x - zero point, scale, rounding())
/// plus the output's zero point.
Scale requantise_scale(const TensorType& input, const TensorType& output);

/// The nearest multiple of `scale`; 0 for NaN.
int64_t steps_in(float real, float scale, Convert::Ties ties);

/// The inverse of Tensor::reals(): stores real numbers in a float or quantised tensor, saturating.
void store_reals(std::span<const float> reals, const Tensor& output,
                 Convert::Ties ties = Convert::Ties::AwayFromZero, bool by_reciprocal = false);

}  // namespace tg::ops
