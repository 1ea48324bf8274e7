#include "passes/gathered_window.hpp"

#include <algorithm>
#include <array>
#include <map>

namespace tg::passes {
namespace {

/// Infers one axis of a window from the places that its taps read.
class AxisGuess {
 public:
  void see(int64_t position, int64_t tap, int64_t source) {
    if (!first_) first_ = {position, tap, source};
    const auto [by_tap, is_new_tap] = by_tap_.try_emplace(tap, position, source);
    if (!is_new_tap && position != by_tap->second.first)
      axis_.stride = (source - by_tap->second.second) / (position - by_tap->second.first);
    const auto [by_place, is_new_place] = by_position_.try_emplace(position, tap, source);
    if (!is_new_place && tap != by_place->second.first)
      axis_.dilation = (source - by_place->second.second) / (tap - by_place->second.first);
  }

  std::optional<ops::WindowAxis> finish(int64_t input, int64_t kernel, int64_t output) {
    if (!first_ || axis_.stride < 1 || axis_.dilation < 1) return std::nullopt;
    const auto [position, tap, source] = *first_;
    axis_.pad_before = position * axis_.stride + tap * axis_.dilation - source;
    axis_.pad_after = std::max<int64_t>(axis_.source(output - 1, kernel - 1) + 1 - input, 0);
    if (axis_.pad_before < 0 || axis_.positions(input, kernel) != output) return std::nullopt;
    return axis_;
  }

 private:
  ops::WindowAxis axis_;
  std::optional<std::array<int64_t, 3>> first_;
  /// The first position or tap that was seen with each, and its source.
  std::map<int64_t, std::pair<int64_t, int64_t>> by_tap_;
  std::map<int64_t, std::pair<int64_t, int64_t>> by_position_;
};

std::optional<ops::Window> window_for_kernel(const Shape& offsets, const Shape& kernel,
                                             const Shape& input, const Shape& output) {
  const int64_t outside = input[0] * input[1];
  const int64_t positions = output[0] * output[1];
  AxisGuess rows;
  AxisGuess columns;
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    if (offsets[i] < 0 || offsets[i] >= outside) continue;
    rows.see(i % positions / output[1], i / positions / kernel[1], offsets[i] / input[1]);
    columns.see(i % output[1], i / positions % kernel[1], offsets[i] % input[1]);
  }
  const std::optional<ops::WindowAxis> y = rows.finish(input[0], kernel[0], output[0]);
  const std::optional<ops::WindowAxis> x = columns.finish(input[1], kernel[1], output[1]);
  if (!y || !x) return std::nullopt;
  for (int64_t i = 0; i < std::ssize(offsets); ++i) {
    const int64_t row = y->source(i % positions / output[1], i / positions / kernel[1]);
    const int64_t column = x->source(i % output[1], i / positions % kernel[1]);
    const bool is_within = row >= 0 && row < input[0] && column >= 0 && column < input[1];
    if (offsets[i] != (is_within ? row * input[1] + column : outside)) return std::nullopt;
  }
  return ops::Window{*y, *x};
}

}  // namespace

std::optional<GatheredWindow> find_gathered_window(const Tensor& offsets, const Shape& input,
                                                   const Shape& output) {
  const Shape& shape = offsets.type.shape;
  if (shape.size() != 2 || shape[1] != element_count(output) || shape[1] == 0) return std::nullopt;
  const Shape numbers = offsets.ints();
  for (int64_t height = 1; height <= shape[0]; ++height) {
    if (shape[0] % height != 0) continue;
    const int64_t width = shape[0] / height;
    if (const auto window = window_for_kernel(numbers, {height, width}, input, output))
      return GatheredWindow{*window, height, width};
  }
  return std::nullopt;
}

}  // namespace tg::passes
