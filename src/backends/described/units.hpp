#pragma once

#include "backends/described/engines.hpp"
#include "npu/program/program.hpp"

// What the engines of a described NPU can compute, and in how many cycles.
// docs/internals/described-npus.md gives the formulas.
namespace tg::described {

/// What a kernel that multiplies counts as on an engine with these rates.
NumberType product_type(const Matrix& matrix, const TypeRates& rates);

bool can_run(EngineKind engine, const Instruction& kernel, const Engines& engines);

/// Whether the array takes a convolution's windows as the rows of a matrix, each read by itself.
bool uses_im2col(const Instruction& kernel, EngineKind engine);

/// For a matrix of `pixels` x `depth` times one of `depth` x `outputs`.
double fold_cycles(const SystolicArray& array, Dataflow dataflow, int64_t pixels, int64_t depth,
                   int64_t outputs, double rate);

struct BlockCycles {
  double summing = 0;    ///< The cycles of all passes.
  double finishing = 0;  ///< In the output stage, which works beside the next block's sums.
};

/// For a block of a kernel that can_run() on the engine of `blocking`, if memory keeps up.
BlockCycles block_cycles(const Instruction& kernel, const Blocking& blocking, const Extent& size,
                         const Engines& engines);

/// What a kernel is expected to lose by its engine: most neighbours are on the array, if there is
/// one.
double detour_cycles(EngineKind engine, const Engines& engines);

}  // namespace tg::described
