#include "backends/ethos_u/blocked_work.hpp"

#include <algorithm>

#include "base/math.hpp"

namespace tg::ethos_u {

using timing::Access;
using timing::Direction;
using timing::real;

int64_t inputs_of_piece(const Matrix& matrix, const KernelAxis& axis, int64_t outputs) {
  int64_t inputs = (outputs - 1) * axis.stride + std::min(axis.reach(), kPieceExtent);
  // An upscaled block may start between two copies of an element.
  if (matrix.upscale == Matrix::Upscale::Nearest) inputs += 1;
  return matrix.upscale == Matrix::Upscale::None ? inputs : ceil_div(inputs, 2);
}

BlockedWork::BlockedWork(const Instruction& kernel, const Npu& npu,
                         const timing::MemorySystem& memories, const Extent& input_block,
                         const Extent& piece)
    : KernelWork(kernel, npu, memories), input_block_(input_block) {
  if (!matrix_) return;
  if (matrix_->sums_channels())
    channel_passes_ = ceil_div(matrix_->input.shape.channels, input_block_.channels);
  const int64_t upscale = matrix_->upscale == Matrix::Upscale::None ? 1 : 2;
  passes_ = channel_passes_ * ceil_div(matrix_->y.reach(), piece.height * upscale) *
            ceil_div(matrix_->x.reach(), piece.width * upscale);
}

void BlockedWork::add_inputs(const Extent& origin, const Extent& size,
                             timing::BlockWork& work) const {
  for (size_t i = 0; i < std::min(inputs_.size(), work.inputs.size()); ++i) {
    std::optional<FeatureMap> box = input_of_box(instruction_, *inputs_[i], origin, size);
    if (!box) continue;
    Access& mean = work.inputs[i];
    if (matrix_ && (matrix_->resizes() || !window_over(instruction_, *inputs_[i]))) {
      // These are streamed, each element once for the block.
      mean = memories_.access(*box, Direction::Read).times(1 / real(passes_));
      continue;
    }
    box->shape.height = std::min(box->shape.height, input_block_.height);
    box->shape.width = std::min(box->shape.width, input_block_.width);
    // Passes are taken to be alike: the mean of the full ones and the last.
    const int64_t last = box->shape.channels - (channel_passes_ - 1) * input_block_.channels;
    box->shape.channels = last;
    mean = memories_.access(*box, Direction::Read);
    if (channel_passes_ == 1 || last == input_block_.channels) continue;
    box->shape.channels = input_block_.channels;
    const Access full = memories_.access(*box, Direction::Read);
    const double share = 1 - 1 / real(channel_passes_);
    mean.traffic.add(timing::Traffic(mean.traffic), -share);
    mean.traffic.add(full.traffic, share);
    mean.memory_cycles += (full.memory_cycles - mean.memory_cycles) * share;
    mean.channel_cycles += (full.channel_cycles - mean.channel_cycles) * share;
  }
}

}  // namespace tg::ethos_u
