#pragma once

#include "base/fixed_point.hpp"
#include "graph/ops/bounds.hpp"
#include "graph/ops/lstm.hpp"

namespace tg::ops {

/// The bits before the point of an integer cell state, if its scale is a power of two that suits.
std::optional<int> cell_integer_bits(const TensorType& cell);

/// The arithmetic of an Lstm on integers, which the reference, the CPU's step and the NPU's
/// lowering share. A gate is summed in Q3.12, and is then a Q0.15 number.
class IntegerLstm {
 public:
  /// The weights of several gates as those of one fully connected layer.
  struct Product {
    std::vector<int16_t> weights;
    std::vector<int64_t> bias;
    std::vector<Scale> scales;
  };

  static constexpr int kGateIntegerBits = 3;

  /// The arguments must outlive it, and have no obstacle.
  IntegerLstm(const Lstm& op, Tensors inputs);

  /// For the sums of an input or recurrent weight matrix.
  Scale product_scale(int role) const;
  Scale peephole_scale(int role) const;
  Scale projection_scale() const;
  /// The most that a projection may store, or 0 if there is no limit.
  int64_t projection_limit(const TensorType& output) const;
  /// `first_role` is kWeights or kRecurrentWeights.
  Product product(Lstm::Role first_role, std::span<const Lstm::Gate> gates) const;

  /// The numbers that one step needs. They stay valid without the tensors.
  struct Cell {
    bool is_micro;
    int integer_bits;
    IntRange range;
    /// These three scale products of two numbers, with Rounding::Double.
    Scale keeping;
    Scale adding;
    Scale giving;
    int64_t hidden_zero_point;

    int64_t sigmoid(int64_t sum) const;
    int64_t tanh(int64_t x, int bits) const;
    /// What tanh16() takes for a number with so many integer bits, with Rounding::HalfUp.
    static Scale micro_angle(int bits) { return {int64_t{3} << bits, kGateIntegerBits}; }

    int64_t next(int64_t cell, int64_t forget, int64_t input, int64_t update) const {
      constexpr IntRange kShort{INT16_MIN, INT16_MAX};
      return range.clamp(kShort.clamp(rescale(forget * cell, keeping, Rounding::Double)) +
                         kShort.clamp(rescale(input * update, adding, Rounding::Double)));
    }
    int64_t hidden(int64_t output, int64_t squashed_cell) const {
      return IntRange{INT8_MIN, INT8_MAX}.clamp(
          rescale(output * squashed_cell, giving, Rounding::Double) + hidden_zero_point);
    }
  };
  Cell cell;

 private:
  const Quantisation& quant(int role) const { return *op_.find(inputs_, role)->type.quant; }

  const Lstm& op_;
  Tensors inputs_;
};

}  // namespace tg::ops
