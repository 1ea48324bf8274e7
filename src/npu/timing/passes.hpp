#pragma once

#include "npu/program/blocks.hpp"
#include "npu/timing/work.hpp"

namespace tg::timing {

/// One trip through the input buffers and the array. A block's last one goes on to the output unit.
struct Pass {
  int64_t instruction = 0;
  int64_t index = 0;  ///< Within its kernel.
  bool opens_block = false;
  bool closes_block = false;
  bool closes_kernel = false;
  /// How many real passes, and blocks, it stands for.
  double passes = 1;
  double blocks = 1;
  BlockWork work;
};

/// A kernel's passes in order. So that the time to simulate a kernel is bounded, one with very many
/// is represented by an even sample of them.
class Passes {
 public:
  Passes(int64_t instruction, const Kernel& kernel, std::unique_ptr<KernelWork> work);

  bool done() const { return next_ == blocks_ * passes_; }
  Pass next();

 private:
  int64_t instruction_;
  Blocks all_blocks_;
  std::unique_ptr<KernelWork> work_;
  int64_t passes_;  ///< The passes that are simulated for each block.
  int64_t blocks_;
  int64_t next_ = 0;
  BlockWork current_;
};

}  // namespace tg::timing
