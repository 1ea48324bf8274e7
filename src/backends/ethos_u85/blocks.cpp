#include "backends/ethos_u85/blocks.hpp"

#include <algorithm>

#include "backends/ethos_u/blocked_work.hpp"
#include "base/math.hpp"
#include "npu/program/blocks.hpp"

namespace tg::ethos_u::u85 {
namespace {

/// The height, width and channels in which the input buffer is given out.
Extent input_unit(const Matrix& matrix, int64_t channels, const Configuration& size) {
  const MicroBlock* micro = find_micro_block(matrix.blocking.micro_block, size);
  const auto& units = (micro ? *micro : size.micro_blocks[0]).input_units;
  const int64_t width = byte_width(matrix.input.type);
  int index = channels * width > 32 ? 2 : channels * width > 16 ? 1 : 0;
  if (units[index].first == 0) --index;
  return {units[index].first, units[index].second, (16 << index) / width};
}

int accumulator_bits_for(const Instruction& kernel) {
  const auto* matrix = kernel.as<Matrix>();
  if (!matrix) return kernel.as<Vector>()->operands[0].map.type == DType::I16 ? 48 : 32;
  const bool is_long = matrix->multiplies() && matrix->input.type == DType::I16;
  return is_long || matrix->output.type == DType::I64 ? 48 : 32;
}

/// The micro-blocks that leave the fewest outputs idle. Of those that are as deep, one is enough.
std::vector<Extent> promising_micro_blocks(const Instruction& kernel, const Configuration& size) {
  const Extent& shape = kernel.kernel()->output.shape;
  const auto padded = [&](const Extent& micro) {
    return round_up(shape.height, micro.height) * round_up(shape.width, micro.width) *
           round_up(shape.channels, micro.channels);
  };
  std::vector<Extent> found;
  for (const MicroBlock& micro : size.micro_blocks) {
    if (suits(micro, kernel)) found.push_back(micro.shape);
  }
  std::ranges::stable_sort(found, {}, padded);
  // Stripes of a layer share their weights only if their micro-blocks are as deep.
  const auto* matrix = kernel.as<Matrix>();
  const auto other = std::ranges::find_if(
      found, [&](const Extent& micro) { return micro.channels != found[0].channels; });
  if (other != found.end() && matrix && matrix->has_weights()) return {found[0], *other};
  found.resize(std::min<size_t>(found.size(), 1));
  return found;
}

/// `plain` with each format of weights that can be faster than the standard one.
std::vector<Blocking> weight_formats(const Matrix* matrix, const Blocking& plain,
                                     const Configuration& size) {
  std::vector<Blocking> formats{plain};
  if (!matrix || matrix->kind != Matrix::Kind::Conv) return formats;
  if (matrix->is_sparse) formats.emplace_back(plain).skips_zeros = true;
  // The standard decoders keep up once each weight meets enough pixels.
  const bool waits_for_decoder =
      matrix->output.shape.pixels() * 8 * size.weight_decoders < 2 * size.macs;
  const bool is_faster = matrix->weight_bits < 8 || size.weight_decoders < 4;
  if (matrix->weight_bits <= 8 && waits_for_decoder && is_faster)
    formats.emplace_back(plain).has_fast_weights = true;
  return formats;
}

bool fits_twice(const Instruction& kernel, const Configuration& size) {
  const Extent& block = kernel.kernel()->blocking.block;
  const auto* matrix = kernel.as<Matrix>();
  if (matrix) return fits_buffers(kernel, 2, size);
  // A row of the block is gathered in the output buffer.
  const int64_t width = byte_width(kernel.as<Vector>()->operands[0].map.type);
  return block.width * block.channels * width <= size.output_bytes;
}

/// Adds the blocks for the micro-block and the format of `kernel`.
void add_blocks(Instruction& kernel, const Configuration& size, std::vector<Blocking>& found) {
  Blocking& blocking = kernel.kernel()->blocking;
  const FeatureMap& output = kernel.kernel()->output;
  const Extent& shape = output.shape;
  const Extent& micro = blocking.micro_block;
  const Extent most{kMaxBlock.height, kMaxBlock.width,
                    output.order == Order::Hwc         ? kMaxBlock.channels
                    : output.order == Order::ReversedC ? kBrickChannels
                                                       : kMaxBlock.width};
  const auto sizes = [&](int64_t Extent::* axis, int64_t step) {
    std::vector<int64_t> promising;
    for (int64_t one = step; one <= std::min(round_up(shape.*axis, step), most.*axis);
         one += step) {
      if (is_promising_block(one, shape.*axis, step)) promising.push_back(one);
    }
    return promising;
  };
  const std::vector<int64_t> heights = sizes(&Extent::height, micro.height);
  const std::vector<int64_t> widths = sizes(&Extent::width, micro.width);
  const size_t first = found.size();
  int64_t largest = 0;
  for (const int64_t channels :
       sizes(&Extent::channels, std::max(micro.channels, kBrickChannels))) {
    for (const int64_t height : heights) {
      for (const int64_t width : widths) {
        blocking.block = {height, width, channels};
        if (!fits_twice(kernel, size)) break;
        found.push_back(blocking);
        largest = std::max(largest, blocking.block.elements());
      }
    }
  }
  // Small blocks fill the pipeline sooner, but much smaller ones only read more.
  const int64_t least = std::min(largest, size.accumulator_bytes / 8) / 8;
  found.erase(std::remove_if(found.begin() + static_cast<int64_t>(first), found.end(),
                             [&](const Blocking& one) { return one.block.elements() < least; }),
              found.end());
}

}  // namespace

const MicroBlock* find_micro_block(const Extent& shape, const Configuration& size) {
  const auto found = std::ranges::find_if(size.micro_blocks, [&](const MicroBlock& one) {
    return one.shape.height == shape.height && one.shape.width == shape.width;
  });
  return found == size.micro_blocks.end() ? nullptr : &*found;
}

bool suits(const MicroBlock& micro, const Instruction& kernel) {
  using enum Matrix::Kind;
  const auto* matrix = kernel.as<Matrix>();
  if (!matrix || (matrix->kind == Load && matrix->keeps_accumulators)) return true;
  const bool is_wide = matrix->kind != Load && byte_width(matrix->input.type) > 1;
  switch (matrix->kind) {
    case Conv: {
      const bool is_pointwise = matrix->y.taps * matrix->x.taps == 1 &&
                                matrix->traversal == Matrix::Traversal::ChannelsFirst;
      return micro.uses & (is_wide && is_pointwise ? kConvolution | kPointwise16 : kConvolution);
    }
    case Product:
      return micro.uses & kProduct;
    case ChannelSum:
      return micro.uses & kChannelSum;
    case Bilinear:
    case Nearest:
      return micro.uses & kResizing;
    default:
      return micro.uses & (is_wide ? kChannelwiseWide : kChannelwise8);
  }
}

int64_t input_channels_per_pass(const Matrix& matrix, const Configuration& size) {
  const Blocking& blocking = matrix.blocking;
  if (matrix.traversal == Matrix::Traversal::TapsFirst) return 16;
  if (matrix.input.type == DType::I32) return 32;
  if (blocking.skips_zeros) return byte_width(matrix.input.type) == 1 ? 128 : 64;
  return size.macs <= 256 && blocking.micro_block.channels == 16 ? 32 : 64;
}

bool needs_taps_first(const Matrix& matrix) {
  constexpr int64_t kFewChannels = 32;
  return matrix.kind == Matrix::Kind::Conv && matrix.input.shape.channels <= kFewChannels;
}

Extent input_block(const Instruction& kernel, const Extent& block, const Configuration& size) {
  const auto* matrix = kernel.as<Matrix>();
  if (!matrix || matrix->resizes() || matrix->kind == Matrix::Kind::Load) return block;
  const int64_t depth =
      matrix->sums_channels() ? input_channels_per_pass(*matrix, size) : block.channels;
  const Extent unit = input_unit(*matrix, depth, size);
  const int64_t channels =
      matrix->sums_channels() ? std::min(depth, matrix->input.shape.channels) : depth;
  return {round_up(inputs_of_piece(*matrix, matrix->y, block.height), unit.height),
          round_up(inputs_of_piece(*matrix, matrix->x, block.width), unit.width),
          round_up(channels, unit.channels)};
}

bool fits_buffers(const Instruction& kernel, int64_t copies, const Configuration& size) {
  const Matrix& matrix = *kernel.as<Matrix>();
  const Extent& block = matrix.blocking.block;
  // A 48-bit accumulator takes the room of two of 32 bits.
  const int64_t accumulators = block.pixels() * round_up(block.channels, kBrickChannels) *
                               (matrix.blocking.accumulator_bits == 48 ? 8 : 4);
  if (copies * accumulators > size.accumulator_bytes) return false;
  if (matrix.kind == Matrix::Kind::Load) return true;
  int64_t inputs = input_block(kernel, block, size).elements();
  // A single block need not have room for what lies outside the input.
  if (copies == 1) inputs = std::min(inputs, matrix.input.shape.elements());
  return copies * inputs * byte_width(matrix.input.type) <= size.input_bytes;
}

int64_t widest_resize_block(const Matrix& resize, const Configuration& size) {
  const int64_t pixels = size.chain_slot_bytes / (kBrickChannels * byte_width(resize.input.type));
  const Resampling& x = resize.resampling_x;
  return std::clamp<int64_t>(ceil_div((pixels - 2) * x.numerator + 1, x.denominator), 1,
                             kMaxBlock.width);
}

std::vector<Blocking> legal_blockings(const Instruction& given, const Configuration& size) {
  Instruction kernel = given;
  const auto* matrix = kernel.as<Matrix>();
  std::vector<Blocking> found;
  for (const Extent& micro : promising_micro_blocks(given, size)) {
    Blocking plain{.accumulator_bits = accumulator_bits_for(given), .micro_block = micro};
    if (matrix && matrix->resizes()) {
      const int64_t widest = widest_resize_block(*matrix, size);
      const int64_t width = std::min(widest, round_up(matrix->output.shape.width, micro.width));
      plain.block = {1, width < micro.width ? width : width / micro.width * micro.width,
                     kBrickChannels};
      return {plain};
    }
    for (const Blocking& format : weight_formats(matrix, plain, size)) {
      Blocking& blocking = kernel.kernel()->blocking = format;
      if (matrix && matrix->sums_channels())
        blocking.pass_channels = input_channels_per_pass(*matrix, size);
      const size_t before = found.size();
      add_blocks(kernel, size, found);
      if (found.size() == before && matrix &&
          input_block(kernel, micro, size).elements() * byte_width(matrix->input.type) <=
              size.input_bytes) {
        // The window is so large that the input cannot be double-buffered.
        blocking.block = {micro.height, micro.width, std::max(micro.channels, kBrickChannels)};
        found.push_back(blocking);
      }
    }
  }
  return found;
}

}  // namespace tg::ethos_u::u85
