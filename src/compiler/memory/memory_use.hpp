#pragma once

#include "graph/graph.hpp"
#include "target/target.hpp"

namespace tg::compiler {

/// What a model with NPU calls needs on the board, in bytes.
struct MemoryUse {
  int64_t arena = 0;
  int64_t state = 0;  ///< The part of `arena` that lasts from one inference to the next.
  int64_t fast_scratch = 0;
  /// All that the firmware reserves in SRAM: the fast scratch, or else the arena and the
  /// interpreter.
  int64_t sram = 0;
  int64_t commands = 0;
  int64_t constants = 0;
  int64_t fast_constants = 0;  ///< The part of `constants` that a faster memory has a copy of.
  /// What the firmware reserves for its interpreter on top of `arena`; 0 if it has none.
  int64_t interpreter_estimate = 0;
  std::optional<int64_t> file;
};

MemoryUse memory_use(const Graph& whole, const Target& target);

/// The weights for a faster memory, which all calls of a compiled model share, or null.
const TensorBytes* fast_constants_in(const Graph& whole);

}  // namespace tg::compiler
