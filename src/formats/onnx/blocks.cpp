#include "formats/onnx/blocks.hpp"

#include <algorithm>
#include <cmath>

#include "base/math.hpp"

namespace tg::onnx {
namespace {

constexpr int kMostSteps = 15;

/// The step of which all numbers are whole multiples, with them and zero within 15 steps.
std::optional<float> step_of(std::span<const float> block) {
  float least = HUGE_VALF;
  float low = 0;
  float high = 0;
  for (const float number : block) {
    if (!std::isfinite(number)) return std::nullopt;
    if (number != 0) least = std::min(least, std::abs(number));
    low = std::min(low, number);
    high = std::max(high, number);
  }
  if (low == high) return 1.0F;
  for (int multiple = 1; multiple <= kMostSteps; ++multiple) {
    // The product that gave the least number was rounded.
    const float guess = least / static_cast<float>(multiple);
    for (const float step :
         {guess, std::nextafter(guess, 0.0F), std::nextafter(guess, HUGE_VALF)}) {
      const auto is_whole = [&](float number) {
        return std::round(number / step) * step == number;
      };
      if (std::round(high / step) - std::round(low / step) <= kMostSteps &&
          std::ranges::all_of(block, is_whole))
        return step;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<NibbleBlocks> find_nibble_blocks(const Tensor& weights, int axis, int64_t size) {
  const Shape& shape = weights.type.shape;
  Shape blocks = shape;
  blocks[axis] = ceil_div(shape[axis], size);
  const int64_t stride = stride_of(shape, axis);
  const NibbleBlocks found{Tensor::zeros({DType::U8, shape}), Tensor::zeros({DType::F32, blocks}),
                           Tensor::zeros({DType::U8, blocks})};
  const std::span<const float> reals = weights.as<float>();
  std::vector<float> block;
  for (int64_t index = 0; index < element_count(blocks); ++index) {
    const int64_t line = index / stride;
    const int64_t start = line % blocks[axis] * size;
    const int64_t first = (line / blocks[axis] * shape[axis] + start) * stride + index % stride;
    block.resize(std::min(size, shape[axis] - start));
    for (int64_t i = 0; i < std::ssize(block); ++i) block[i] = reals[first + i * stride];
    const std::optional<float> step = step_of(block);
    if (!step) return std::nullopt;
    const float zero = std::round(std::max(-std::ranges::min(block), 0.0F) / *step);
    found.scales.as<float>()[index] = *step;
    found.zero_points.as<uint8_t>()[index] = static_cast<uint8_t>(zero);
    for (int64_t i = 0; i < std::ssize(block); ++i) {
      found.numbers.as<uint8_t>()[first + i * stride] =
          static_cast<uint8_t>(std::round(block[i] / *step) + zero);
    }
  }
  return found;
}

}  // namespace tg::onnx
