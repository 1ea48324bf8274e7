#include "backends/ethos_u/check.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tg::ethos_u {
namespace {

constexpr int64_t kBeat = 16;

void require_aligned(std::string_view what, std::string_view part, int64_t value,
                     int64_t alignment) {
  if (value % alignment != 0)
    fault("the {} of {} is {}, which is no multiple of {}", part, what, value, alignment);
}

void check_map(std::string_view what, const FeatureMap& map) {
  const int64_t alignment = map.layout == Layout::Nhcwb16 ? kBeat : byte_width(map.type);
  for (const int64_t base : map.base) require_aligned(what, "address", base, alignment);
  for (const int64_t stride : {map.stride_y, map.stride_x, map.stride_brick})
    require_aligned(what, "stride", stride, alignment);
}

void check_matrix(const Matrix& matrix, const Limits& limits) {
  const KernelAxis& y = matrix.y;
  const KernelAxis& x = matrix.x;
  if (std::max(y.stride, x.stride) > limits.stride)
    fault("its stride is {}x{}, over the limit of {}", y.stride, x.stride, limits.stride);
  if (y.reach() * x.reach() > limits.kernel_area) {
    fault("its kernel is {}x{}, over the limit of {} in area", y.reach(), x.reach(),
          limits.kernel_area);
  }
  if (matrix.kind == Matrix::Kind::Average && std::max(y.taps, x.taps) > limits.padded_average) {
    fault("it is a padded average over {0}x{1}, and the limit is {2}x{2}", y.taps, x.taps,
          limits.padded_average);
  }
  for (const ByteRange& range : matrix.weights) check_aligned("a weight stream", range);
  for (const ByteRange& range : matrix.channel_scales) check_aligned("a scale stream", range);
}

}  // namespace

void check_aligned(std::string_view what, const ByteRange& range) {
  require_aligned(what, "address", range.offset, kBeat);
  require_aligned(what, "length", range.size, kBeat);
}

void check_block(const Extent& block, const Extent& step, const Extent& most) {
  for (const auto axis : {&Extent::height, &Extent::width, &Extent::channels}) {
    if (block.*axis <= most.*axis && block.*axis % step.*axis == 0) continue;
    fault("its block is {}x{}x{}, but must be a multiple of {}x{}x{} and at most {}x{}x{}",
          block.height, block.width, block.channels, step.height, step.width, step.channels,
          most.height, most.width, most.channels);
  }
}

void check_kernel(const Instruction& kernel, const Limits& limits, int max_overlap) {
  if (const int overlap = kernel.kernel()->overlap; overlap > max_overlap)
    fault("its overlap is {}, over the limit of {}", overlap, max_overlap);
  if (writes_output(kernel)) check_map("the output", kernel.kernel()->output);
  for (const FeatureMap* map : input_maps(kernel)) check_map("an input", *map);
  if (const auto* matrix = kernel.as<Matrix>()) check_matrix(*matrix, limits);
}

void check_wait(const Wait& wait, int most_kernels, int most_transfers) {
  const int most = wait.queue == Queue::Kernels ? most_kernels : most_transfers;
  if (wait.outstanding > most)
    fault("it leaves {} unfinished, and can say at most {}", wait.outstanding, most);
}

}  // namespace tg::ethos_u
