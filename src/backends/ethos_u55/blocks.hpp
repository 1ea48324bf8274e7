#pragma once

#include "backends/ethos_u/blocked_work.hpp"
#include "npu/program/program.hpp"
#include "target/target.hpp"

// How blocks fill local memory (SHRAM). From the bottom: output banks, input blocks, accumulators,
// tables. Inputs and accumulators are double-buffered.
namespace tg::ethos_u::u55 {

ByteRange table_memory(const Npu& npu);

/// The banks below those that hold tables while `kernel` runs.
int64_t usable_banks(const Kernel& kernel, const Npu& npu);

/// How many input channels a convolution takes in one pass.
int64_t input_channels_per_pass(const Matrix& matrix);

Extent input_block(const Instruction& kernel, const Extent& block, const Npu& npu);

/// The tightest layout for `block`, or nothing if it does not fit.
std::optional<Blocking> lay_out(const Instruction& kernel, const Extent& block,
                                int accumulator_bits, const Npu& npu);

std::vector<Blocking> legal_blockings(const Instruction& kernel, const Npu& npu);

}  // namespace tg::ethos_u::u55
