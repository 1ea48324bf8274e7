#pragma once

#include "compiler/schedule/stripes.hpp"

// How far an output must start below an input so that it may be written over it. In the Overlaps,
// `input` and `output` are BufferIds.
namespace tg::compiler {

/// For a kernel that is the last to read the buffer `input`, and the first to write its own. It
/// overwrites what it reads only element for element, which is all that some NPUs are known to
/// take.
Overlap overlap_in_kernel(const Instruction& kernel, BufferId input);

/// The overlap for a tuned kernel of an NPU that takes its blocks in turn, and reads each before it
/// writes it.
Overlap overlap_in_blocks(const Instruction& kernel, BufferId input);

/// The overlap for the stripes of one or more `tasks`. Each stripe overwrites only what earlier
/// ones have read for the last time.
Overlap overlap_in_stripes(std::span<const Task* const> tasks, std::span<const Stripe> stripes,
                           BufferId input, BufferId output);

/// For the stripes of one task if they run from the bottom up, so that the output lies above the
/// input. The two buffers swap their roles in the result.
Overlap overlap_in_rising_stripes(const Task& task, std::span<const Stripe> stripes,
                                  BufferId input);

/// The least memory that two buffers of these sizes take together.
int64_t joint_bytes(const Overlap& overlap, int64_t input_bytes, int64_t output_bytes);

}  // namespace tg::compiler
