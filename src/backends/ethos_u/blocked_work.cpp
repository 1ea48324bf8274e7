#include "backends/ethos_u/blocked_work.hpp"

#include <algorithm>

#include "base/math.hpp"

namespace tg::ethos_u {

using timing::Access;
using timing::Direction;
using timing::real;

namespace {

/// How many stored inputs along an axis a piece of the window reads on average, for `count` outputs
/// from `first` on. The padding is not read.
double mean_inputs(const Matrix& matrix, const KernelAxis& axis, int64_t first, int64_t count,
                   int64_t extent) {
  const int64_t upscale = matrix.upscale == Matrix::Upscale::None ? 1 : 2;
  int64_t sum = 0;
  for (int64_t tap = 0; tap < axis.reach(); tap += kPieceExtent) {
    const int64_t start = first * axis.stride + tap - axis.pad_before;
    const int64_t end =
        start + (count - 1) * axis.stride + std::min(axis.reach() - tap, kPieceExtent);
    const int64_t inside = std::min(end, extent * upscale) - std::max<int64_t>(start, 0);
    sum += ceil_div(std::max<int64_t>(inside, 0), upscale);
  }
  return real(sum) / real(ceil_div(axis.reach(), kPieceExtent));
}

}  // namespace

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

Access BlockedWork::mean_pass(FeatureMap box, const Extent& origin, const Extent& size) const {
  box.shape.height = std::min(box.shape.height, input_block_.height);
  box.shape.width = std::min(box.shape.width, input_block_.width);
  double times = 1;
  if (passes_ > channel_passes_) {
    const Extent& all = matrix_->input.shape;
    times = mean_inputs(*matrix_, matrix_->y, origin.height, size.height, all.height) *
            mean_inputs(*matrix_, matrix_->x, origin.width, size.width, all.width) /
            real(box.shape.pixels());
  } else if (origin.channels > 0) {
    if (kept_passes_ >= passes_) return {};
    times = 1 - real(kept_passes_) / real(passes_);
  }
  // Passes are taken to be alike: the mean of the full ones and the last.
  box.shape.channels -= (channel_passes_ - 1) * input_block_.channels;
  const Access last = memories_.access(box, Direction::Read);
  if (channel_passes_ == 1 || box.shape.channels == input_block_.channels) return last.times(times);
  box.shape.channels = input_block_.channels;
  const double share = 1 / real(channel_passes_);
  Access mean = last.times(times * share);
  mean.add(memories_.access(box, Direction::Read).times(times * (1 - share)));
  return mean;
}

void BlockedWork::add_inputs(const Extent& origin, const Extent& size,
                             timing::BlockWork& work) const {
  for (size_t i = 0; i < std::min(inputs_.size(), work.inputs.size()); ++i) {
    const std::optional<FeatureMap> box = input_of_box(instruction_, *inputs_[i], origin, size);
    if (!box) continue;
    // Of a streamed input, each element is read once for the block.
    const bool is_streamed =
        matrix_ && (matrix_->resizes() || !window_over(instruction_, *inputs_[i]));
    work.inputs[i] = memories_.through(
        is_streamed ? memories_.access(*box, Direction::Read).times(1 / real(passes_))
                    : mean_pass(*box, origin, size),
        npu_.rates.read_buffers.inputs);
  }
}

}  // namespace tg::ethos_u
