#pragma once

#include <deque>
#include <unordered_map>

#include "npu/sim/arithmetic.hpp"

namespace tg::sim {

/// Speeds up kernels that make each byte from one or two bytes at the same place. The scalar
/// definition runs once on all values, and results are then looked up.
class ByteFunctions {
 public:
  /// The results before the output stage's function, by the first operand's byte and above it the
  /// second's. It is null for other kernels, and for those too small to repay a table. `kernel`
  /// must outlive this.
  const Bytes* table_for(const Instruction& kernel);

 private:
  std::unordered_map<const Instruction*, const Bytes*> by_kernel_;
  /// The stripes of a layer share a table.
  std::deque<std::pair<Vector, Bytes>> tables_;
};

/// `second` is empty for a table of one operand. `results` may be `first`.
void look_up(ByteSpan table, ByteSpan first, ByteSpan second, Bytes& results);

}  // namespace tg::sim
