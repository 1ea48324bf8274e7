#pragma once

#include "backends/ethos_u85/configuration.hpp"

// How blocks fill the input buffer and the accumulators. Elementwise kernels and resizes use
// neither, as they stream through the output unit.
namespace tg::ethos_u::u85 {

/// Null unless the configuration has one of that height and width.
const MicroBlock* find_micro_block(const Extent& shape, const Configuration& size);

/// Whether the kernel can run with that micro-block.
bool suits(const MicroBlock& micro, const Instruction& kernel);

/// How many input channels a kernel that sums over them takes in one pass. No register holds this.
int64_t input_channels_per_pass(const Matrix& matrix, const Configuration& size);

/// Whether Vela takes this kernel's taps first (part-kernel order) whatever that costs.
bool needs_taps_first(const Matrix& matrix);

Extent input_block(const Instruction& kernel, const Extent& block, const Configuration& size);

/// Whether so many of a matrix kernel's blocks, with their inputs, fit the buffers at once.
bool fits_buffers(const Instruction& kernel, int64_t copies, const Configuration& size);

/// The widest block of a resize whose input fits a chaining slot.
int64_t widest_resize_block(const Matrix& resize, const Configuration& size);

/// Gives those that are worth a try, each with its micro-block and its format of weights.
std::vector<Blocking> legal_blockings(const Instruction& kernel, const Configuration& size);

}  // namespace tg::ethos_u::u85
