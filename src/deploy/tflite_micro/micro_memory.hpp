#pragma once

#include "base/math.hpp"
#include "graph/graph.hpp"

namespace tg::tflite {

/// A line of a Cortex-M's data cache. The driver cleans and invalidates whole lines, so nothing
/// else may share one with the arena.
inline constexpr int64_t kArenaAlignment = 32;

/// An estimate, from above, of what TFLite Micro takes from the arena on a 32-bit core beyond the
/// planned tensors of `board`: its own records, state, the tensors of loops, and the data and
/// scratch memory of its reference kernels or CMSIS-NN's, whichever ask for more.
int64_t interpreter_bytes(Graph board);

}  // namespace tg::tflite
