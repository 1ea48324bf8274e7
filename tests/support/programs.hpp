#pragma once

#include "npu/instruction_set.hpp"

// Small hand-made instructions.
namespace tg {

inline FeatureMap dense_map(int64_t offset, Extent shape, DType type = DType::I8) {
  return without_gaps({region::kArena, type, Layout::Linear, shape, 0, {offset}});
}

/// `kernel` with the legal blocking whose block is `block`, or else the smallest.
template <class Kind>
Instruction blocked(Kind kernel, const Npu& npu, Extent block = {}) {
  Instruction instruction{std::move(kernel)};
  const std::vector<Blocking> all = make_instruction_set(npu)->legal_blockings(instruction);
  instruction.kernel()->blocking = all.at(0);
  for (const Blocking& blocking : all) {
    if (blocking.block == block) instruction.kernel()->blocking = blocking;
  }
  return instruction;
}

inline Matrix copy_kernel(const FeatureMap& from, const FeatureMap& to) {
  Matrix matrix;
  matrix.kind = Matrix::Kind::Sum;
  matrix.input = from;
  matrix.output = to;
  matrix.stage = {{}, Rounding::HalfUp, INT8_MIN, INT8_MAX};
  return matrix;
}

inline Program program_for(const Npu& npu, std::vector<Instruction> instructions) {
  return {std::move(instructions),
          {},
          static_cast<int>(npu.kernels_in_flight),
          static_cast<int>(npu.transfers_in_flight)};
}

}  // namespace tg
