#include "backends/ethos_u55/precedent.hpp"

namespace tg::ethos_u::u55 {

bool has_usual_types(const Instruction& kernel) {
  using enum DType;
  const auto* matrix = kernel.as<Matrix>();
  const DType from = matrix ? matrix->input.type : kernel.as<Vector>()->operands[0].map.type;
  const DType to = kernel.kernel()->output.type;
  const auto is = [&](DType input, DType output) { return from == input && to == output; };
  if (from == to) return true;
  if (!matrix) return from == I32 || to == I32 || is(I16, I8);
  if (matrix->kind == Matrix::Kind::Conv) return is(I8, I16) || is(I8, I32);
  if (matrix->kind == Matrix::Kind::Depthwise) return to == I32 || to == I16;
  return from == I8 || to == I8 || is(I16, I32);
}

bool needs_taps_first(const Matrix& matrix) {
  constexpr int64_t kFewChannels = 8;
  return matrix.kind == Matrix::Kind::Conv && matrix.input.shape.channels <= kFewChannels;
}

}  // namespace tg::ethos_u::u55
