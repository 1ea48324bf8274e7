#include "graph/ops/integer_lstm.hpp"

#include <cmath>

#include "base/sigmoid16.hpp"
#include "graph/ops/q15.hpp"

namespace tg::ops {

std::optional<int> cell_integer_bits(const TensorType& cell) {
  const float exponent = std::log2(cell.quant->scale());
  const float whole = std::round(exponent);
  if (!(std::abs(exponent - whole) < 1e-3F) || whole < -15 || whole > -9) return std::nullopt;
  return 15 + static_cast<int>(whole);
}

IntegerLstm::IntegerLstm(const Lstm& op, Tensors inputs)
    : cell{op.is_micro,
           cell_integer_bits(op.find(inputs, Lstm::kCellState)->type).value(),
           {INT16_MIN, INT16_MAX}},
      op_(op),
      inputs_(inputs) {
  const float cell_scale = quant(Lstm::kCellState).scale();
  const double limit =
      op.is_micro ? double{op.cell_limit} / cell_scale : op.cell_limit / cell_scale;
  const auto most = static_cast<int64_t>(op.cell_limit > 0 ? std::fmin(limit, INT16_MAX) : 0);
  if (op.is_micro ? op.cell_limit > 0 : most > 0) cell.range = {-most, most};
  if (op.is_micro) {
    // Each product of two gates is a quantised Mul of its own.
    cell.keeping = to_scale(0x1p-15);
    cell.adding = to_scale(0x1p-30 / cell_scale);
    cell.giving = to_scale(0x1p-30 / quant(Lstm::kHiddenState).scale());
    cell.hidden_zero_point = quant(Lstm::kHiddenState).zero_point();
    return;
  }
  cell.keeping = half_away_scale(15);
  cell.adding = half_away_scale(15 + cell.integer_bits);
  cell.giving = to_scale(static_cast<float>(0x1p-30 / op.hidden_scale));
  // Before a projection, TFLite negates the zero point.
  cell.hidden_zero_point = (op.find(inputs, Lstm::kProjection) ? -1 : 1) * op.hidden_zero_point;
}

Scale IntegerLstm::product_scale(int role) const {
  const int source = role < Lstm::kRecurrentWeights ? Lstm::kX : Lstm::kHiddenState;
  return to_scale(quant(role).scale() * quant(source).scale() / 0x1p-12F);
}

Scale IntegerLstm::peephole_scale(int role) const {
  return to_scale(std::ldexp(quant(role).scale(), cell.integer_bits - 15) / 0x1p-12F);
}

Scale IntegerLstm::projection_scale() const {
  return to_scale(quant(Lstm::kProjection).scale() * op_.hidden_scale /
                  quant(Lstm::kHiddenState).scale());
}

int64_t IntegerLstm::projection_limit(const TensorType& output) const {
  if (!(op_.projection_limit > 0)) return 0;
  return static_cast<int64_t>(std::fmin(op_.projection_limit / output.quant->scale(), INT8_MAX));
}

IntegerLstm::Product IntegerLstm::product(Lstm::Role first_role,
                                          std::span<const Lstm::Gate> gates) const {
  Product all;
  for (const int gate : gates) {
    const Tensor& weights = *op_.find(inputs_, first_role + gate);
    all.weights.insert(all.weights.end(), weights.as<int8_t>().begin(), weights.as<int8_t>().end());
    for (const int64_t bias : op_.find(inputs_, Lstm::kBiases + gate)->ints()) {
      all.bias.push_back(first_role == Lstm::kWeights ? bias : 0);
      all.scales.push_back(product_scale(first_role + gate));
    }
  }
  return all;
}

int64_t IntegerLstm::Cell::sigmoid(int64_t sum) const {
  return is_micro ? sigmoid16(static_cast<int32_t>(3 * sum))
                  : tg_q15_sigmoid(sum, kGateIntegerBits);
}

int64_t IntegerLstm::Cell::tanh(int64_t x, int bits) const {
  if (!is_micro) return tg_q15_tanh(x, bits);
  return tanh16(static_cast<int32_t>(rescale(x, micro_angle(bits), Rounding::HalfUp)));
}

}  // namespace tg::ops
