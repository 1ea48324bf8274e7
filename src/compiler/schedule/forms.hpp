#pragma once

#include "npu/program/program.hpp"

namespace tg::compiler {

/// The Scale that divides by `count`, half away from zero, when it rounds with Rounding::HalfUp.
Scale reciprocal(int64_t count);

/// The NPU divides integers by itself only where there is padding. Any other average becomes a sum,
/// which `stage` scales.
void sum_unless_padded(Matrix& matrix, OutputStage& stage);

/// Kernels that compute the same bytes from the same weights, `kernel` first. The others see its
/// tensors in shapes that may waste less of the array: as one row, or with fuller channels.
std::vector<Instruction> forms_of(const Instruction& kernel);

}  // namespace tg::compiler
