#pragma once

#include "backends/described/engines.hpp"
#include "npu/program/program.hpp"

// How the kernels of a described NPU go through a core's buffers.
namespace tg::described {

/// With its padding, and with all of the input's channels if the kernel sums over them.
Extent input_block(const Instruction& kernel, const Extent& block);

/// Whether a block's inputs, weights and sums each fit half of their buffer. One pixel of one
/// granule always does: what does not fit then streams through.
bool fits_buffers(const Instruction& kernel, const Blocking& blocking, const Engines& engines);

/// Whether all of a kernel's weights, or one matrix of its factor, can stay in their buffer.
bool can_keep_weights(const Instruction& kernel, const Engines& engines);

/// A few for each engine that can run the kernel with its traversal, each in its best dataflow.
std::vector<Blocking> legal_blockings(const Instruction& kernel, const Engines& engines);

int64_t padded_weight_count(const Matrix& matrix, const Engines& engines);

}  // namespace tg::described
