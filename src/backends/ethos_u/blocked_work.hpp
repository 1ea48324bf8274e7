#pragma once

#include "npu/timing/work.hpp"

namespace tg::ethos_u {

/// The array takes a larger kernel in pieces of at most this height and width.
inline constexpr int64_t kPieceExtent = 8;

/// How many stored inputs along one of its axes a piece of a kernel reads for so many outputs.
int64_t inputs_of_piece(const Matrix& matrix, const KernelAxis& axis, int64_t outputs);

/// The work of a kernel whose input comes through a buffer, one input block for each pass.
class BlockedWork : public timing::KernelWork {
 protected:
  /// `piece` is the input block of a single output: as much of the window as the array takes at
  /// once.
  BlockedWork(const Instruction& kernel, const Npu& npu, const timing::MemorySystem& memories,
              const Extent& input_block, const Extent& piece);

  /// Fills in what an average pass over the block reads.
  void add_inputs(const Extent& origin, const Extent& size, timing::BlockWork& work) const;

  Extent input_block_;
  int64_t channel_passes_ = 1;
  /// So many passes of a block find their input left in the buffer by the block before, if that has
  /// the same pixels.
  int64_t kept_passes_ = 0;

 private:
  timing::Access mean_pass(FeatureMap box, const Extent& origin, const Extent& size) const;
};

}  // namespace tg::ethos_u
