#include "npu/timing/passes.hpp"

#include <algorithm>
#include <cmath>

namespace tg::timing {
namespace {

constexpr int64_t kMostPassesPerBlock = 64;
constexpr int64_t kMostPassesPerKernel = 16384;
/// The multiples of this ratio spread evenly, whatever the period of a kernel's edge blocks.
constexpr double kGoldenRatio = 0.6180339887498949;

}  // namespace

Passes::Passes(int64_t instruction, const Kernel& kernel, std::unique_ptr<KernelWork> work)
    : instruction_(instruction),
      all_blocks_(kernel),
      work_(std::move(work)),
      passes_(std::min(work_->passes(), kMostPassesPerBlock)),
      blocks_(std::min(all_blocks_.count(), kMostPassesPerKernel / passes_)) {}

Pass Passes::next() {
  const double blocks = static_cast<double>(all_blocks_.count()) / static_cast<double>(blocks_);
  const int64_t within_block = next_ % passes_;
  if (within_block == 0) {
    int64_t block = next_ / passes_;
    if (blocks > 1) {
      const auto sample = static_cast<double>(block);
      block = static_cast<int64_t>((sample + std::fmod(sample * kGoldenRatio, 1)) * blocks);
      block = std::min(block, all_blocks_.count() - 1);
    }
    current_ = work_->block(all_blocks_.origin(block), all_blocks_.size(block));
  }
  const int64_t index = next_++;
  return {instruction_,
          index,
          within_block == 0,
          within_block == passes_ - 1,
          done(),
          blocks * static_cast<double>(work_->passes()) / static_cast<double>(passes_),
          blocks,
          current_};
}

}  // namespace tg::timing
