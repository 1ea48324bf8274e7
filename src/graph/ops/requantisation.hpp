#pragma once

#include "base/fixed_point.hpp"
#include "base/work_memory.hpp"
#include "graph/op.hpp"
#include "graph/ops/bounds.hpp"

namespace tg::ops {

// What Conv, ConvTranspose and FullyConnected share. Their inputs are x, weights with the output
// channels first, and an optional bias.

/// Channel c of the result is rescale(sum + bias[c], scales[c], rounding) plus the output's zero
/// point, within the bounds. `sum` is over the products of x and the weights, each less its zero
/// point.
struct Requantisation {
  std::vector<Scale> scales;  ///< One for each output channel.
  std::vector<int64_t> bias;  ///< Zeros if there is none.
  Rounding rounding = Rounding::Double;
};

/// The scales and rounding of a Requantisation. As in TFLite, the last bits of a scale depend on
/// `op` and on the element type: take it from the operator as the model states it, before any
/// rewrite. TFLite rounds 8-bit layers twice. An operator with `rounds_once` does not, which is
/// closer to ONNX; only an NPU or a package can hold one. Exact scales of the weights override all
/// that. The weights' type must outlive this.
class SumScales {
 public:
  SumScales(const Op& op, const TensorType& x, const TensorType& weights, const TensorType* bias,
            const TensorType& output);
  SumScales(const Op& op, Tensors inputs, const TensorType& output);

  Scale of(int64_t channel) const;
  Rounding rounding() const;

 private:
  float x_;
  const Quantisation& weights_;
  float output_;
  bool has_wide_sums_;
  bool rounds_once_;
  bool is_single_;
};

/// Whether a product with this right operand may give this type: a quantised one, or with exact
/// scales also int32 or int64, whose scale only labels it.
bool holds_products(const TensorType& output, const TensorType& right);

/// Only the bias needs storage.
Requantisation requantisation(const Op& op, Tensors inputs, const TensorType& output);

/// 8-bit numbers less their zero points, or int16 numbers whose zero point is 0.
void centre(const TensorType& type, ByteSpan stored, std::span<int16_t> values);

template <class Vector = std::vector<int16_t>>
Vector centred_weights(const Tensor& weights) {
  Vector values(weights.type.elements());
  centre(weights.type, weights.bytes(), values);
  return values;
}

/// Refuses, as bad input, a wrong count of inputs, empty weights and a bias of another length.
void expect_weights_and_bias(Types inputs, int weight_rank);
std::optional<std::string> weighted_obstacle(Types inputs, Types outputs);

/// Turn the sums of products into the output.
void finish_sums(const Op& op, Tensors inputs, WorkVector<int64_t> sums, const Bounds& bounds,
                 const Tensor& output);
void finish_sums(const Op& op, Tensors inputs, WorkVector<float> sums, const Bounds& bounds,
                 const Tensor& output);

}  // namespace tg::ops
