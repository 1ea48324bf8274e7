#include "graph/ops/window.hpp"

#include <algorithm>

#include "base/math.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {

int64_t WindowAxis::positions(int64_t input, int64_t kernel) const {
  const int64_t padded = pad_before + input + pad_after;
  if (reach(kernel) > padded) {
    bad_input("its kernel spans {} elements, but the padded input has {}", reach(kernel), padded);
  }
  return (padded - reach(kernel)) / stride + 1;
}

Interval WindowAxis::real_taps(int64_t position, int64_t input, int64_t kernel) const {
  const auto taps_below = [&](int64_t end) {
    return std::min(kernel, ceil_div(std::max<int64_t>(end - source(position, 0), 0), dilation));
  };
  return {taps_below(0), taps_below(input)};
}

void Window::verify(bool allow_negative_padding) const {
  const int64_t least_pad = allow_negative_padding ? -kMaxAttribute : 0;
  for (const WindowAxis& axis : {y, x}) {
    expect_range("stride", axis.stride, 1, kMaxAttribute);
    expect_range("dilation", axis.dilation, 1, kMaxAttribute);
    expect_range("padding", axis.pad_before, least_pad, kMaxAttribute);
    expect_range("padding", axis.pad_after, least_pad, kMaxAttribute);
  }
}

void Window::fields(FieldVisitor& visitor) {
  visitor.field("stride_y", y.stride);
  visitor.field("stride_x", x.stride);
  visitor.field("dilation_y", y.dilation);
  visitor.field("dilation_x", x.dilation);
  visitor.field("pad_top", y.pad_before);
  visitor.field("pad_bottom", y.pad_after);
  visitor.field("pad_left", x.pad_before);
  visitor.field("pad_right", x.pad_after);
}

}  // namespace tg::ops
