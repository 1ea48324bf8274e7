#pragma once

#include <algorithm>
#include <bit>

#include "base/math.hpp"
#include "npu/program/program.hpp"

namespace tg {

/// A kernel's output blocks, in the order in which they run.
class Blocks {
 public:
  explicit Blocks(const Kernel& kernel)
      : shape_(kernel.output.shape),
        block_(kernel.blocking.block),
        grid_{ceil_div(shape_.height, block_.height), ceil_div(shape_.width, block_.width),
              ceil_div(shape_.channels, block_.channels)} {}

  int64_t count() const { return grid_.elements(); }
  Extent origin(int64_t index) const {
    return {index / grid_.channels / grid_.width * block_.height,
            index / grid_.channels % grid_.width * block_.width,
            index % grid_.channels * block_.channels};
  }
  Extent size(int64_t index) const {
    const Extent at = origin(index);
    return {std::min(block_.height, shape_.height - at.height),
            std::min(block_.width, shape_.width - at.width),
            std::min(block_.channels, shape_.channels - at.channels)};
  }

 private:
  Extent shape_;
  Extent block_;
  Extent grid_;
};

/// Whether no shorter block covers the axis in as few pieces. Many pieces cost about the same
/// whatever their number, so short blocks are thinned out.
inline bool is_promising_block(int64_t block, int64_t extent, int64_t step) {
  if (block != round_up(ceil_div(extent, ceil_div(extent, block)), step)) return false;
  const auto steps = static_cast<uint64_t>(block / step);
  return extent % block == 0 || extent <= 6 * block || (steps >> std::countr_zero(steps)) <= 3;
}

/// How many passes over its input channels a kernel makes for each block.
inline int64_t passes_per_block(const Instruction& kernel) {
  const auto* matrix = kernel.as<Matrix>();
  const int64_t per_pass = kernel.kernel()->blocking.pass_channels;
  return matrix && per_pass > 0 ? ceil_div(matrix->input.shape.channels, per_pass) : 1;
}

/// How often a kernel goes through its weights.
inline int64_t weight_reads(const Kernel& kernel) {
  const Extent& shape = kernel.output.shape;
  const Extent& block = kernel.blocking.block;
  return kernel.blocking.keeps_weights
             ? 1
             : ceil_div(shape.height, block.height) * ceil_div(shape.width, block.width);
}

}  // namespace tg
