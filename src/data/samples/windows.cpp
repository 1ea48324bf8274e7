#include "data/samples/windows.hpp"

#include <algorithm>
#include <cstring>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"

namespace tg {
namespace {

int64_t axis_of_time(const Shape& window, const Shape& step) {
  return std::ranges::mismatch(window, step).in1 - window.begin();
}

int64_t steps_in(const Shape& window, const Shape& step) {
  return ceil_div(element_count(window), element_count(step));
}

bool holds_windows(std::span<const int64_t> array, std::span<const int64_t> window) {
  if (std::ranges::equal(array, window)) return true;
  const bool replaces_batch = window[0] == 1 && array.size() == window.size();
  return !array.empty() && std::ranges::equal(array.subspan(1), window.subspan(replaces_batch));
}

/// If the steps do not divide the window, its oldest frame is repeated.
Tensor as_sequences(const ArrayView& array, const Shape& window, const Shape& step) {
  const int64_t axis = axis_of_time(window, step);
  const int64_t count = array.type.elements() / element_count(window);
  const int64_t steps = steps_in(window, step);
  const int64_t rows = element_count(Shape(window.begin(), window.begin() + axis));
  const int64_t frame = element_count(step) / rows / step[axis] * byte_width(array.type.dtype);
  Shape shape(step.begin() + (step[0] == 1), step.end());
  for (const int64_t extent : {steps, count}) shape.insert(shape.begin(), extent);
  const Tensor all = Tensor::zeros({array.type.dtype, shape});
  uint8_t* to = all.storage->data();
  for (int64_t index = 0; index < count * steps * rows; ++index) {
    const int64_t row = index / (steps * rows) * rows + index % rows;
    const int64_t first = window[axis] - (steps - index / rows % steps) * step[axis];
    for (int64_t time = first; time < first + step[axis]; ++time, to += frame) {
      const int64_t from = row * window[axis] + std::max<int64_t>(time, 0);
      std::memcpy(to, &array.bytes()[from * frame], frame);
    }
  }
  return all;
}

}  // namespace

void cut_windows(std::vector<NamedArray>& arrays, const std::vector<TensorSpec>& inputs,
                 const Windows& windows) {
  for (const TensorSpec& input : inputs) {
    const auto window = windows.find(input.name);
    const ArrayView* own = find_array(arrays, input.name, inputs.size());
    for (NamedArray& named : arrays) {
      if (&named.array == own && window != windows.end() &&
          holds_windows(own->type.shape, window->second))
        named.array = as_sequences(*own, window->second, input.type.shape);
    }
  }
}

void require_full_window(const Samples& samples, const std::vector<TensorSpec>& inputs,
                         const Windows& windows) {
  int64_t longest = 0;
  for (int64_t i = 0; i < samples.count(); ++i)
    longest = std::max(longest, samples.row(i) - samples.first_row(i) + 1);
  for (const TensorSpec& input : inputs) {
    const auto window = windows.find(input.name);
    if (window == windows.end()) continue;
    // A sound file as long as the window loses its incomplete last step.
    const int64_t needed = element_count(window->second) / input.type.elements();
    if (longest < needed) {
      bad_input("its longest sequence has {}, but the window of {} takes {}. Give longer ones",
                count_text(longest, "step"), quote(input.name), needed);
    }
  }
}

}  // namespace tg
