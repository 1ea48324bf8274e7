#pragma once

#include "npu/program/program.hpp"
#include "target/target.hpp"

// What the silicon of every family enforces.
namespace tg::ethos_u {

/// Its address and its length must be multiples of 16.
void check_aligned(std::string_view what, const ByteRange& range);

void check_block(const Extent& block, const Extent& step, const Extent& most);

/// Checks a kernel's overlap, its window, and the alignment of its maps and streams.
void check_kernel(const Instruction& kernel, const Limits& limits, int max_overlap);

void check_wait(const Wait& wait, int most_kernels, int most_transfers);

}  // namespace tg::ethos_u
