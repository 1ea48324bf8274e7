#pragma once

#include "graph/ops/conv.hpp"

namespace tg::ops {

/// A Conv or FullyConnected on floats with 8-bit weights, as TFLite's dynamic-range quantisation
/// makes them. Each image or row of x is quantised to int8 over its own range, and the integer sums
/// are scaled back. The weights' bytes are signed, and their zero points take no part.
struct Hybrid final : OpBase<Hybrid> {
  static constexpr std::string_view kName = "Hybrid";
  enum class Kind : uint8_t { Conv, Depthwise, FullyConnected };
  Kind kind = Kind::Conv;
  Conv conv;                  ///< FullyConnected takes only the bounds.
  bool is_symmetric = false;  ///< The range of x is made symmetric around 0.

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.is_spatial = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;

  /// Turns the float32 sums of one image or row, whose inputs had this step, into its results.
  void scale_back(std::span<uint8_t> sums, float step, std::span<const float> scales,
                  std::span<const float> bias) const;
};

/// Replaces `values` by their int8 steps from the zero point, and returns the size of a step.
float quantise_over_own_range(std::span<float> values, bool is_symmetric);

/// Whether Hybrid takes weights of this type.
bool is_hybrid_weight(const TensorType& type);

}  // namespace tg::ops
