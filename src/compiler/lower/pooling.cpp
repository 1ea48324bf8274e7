#include <algorithm>

#include "compiler/lower/operators.hpp"
#include "compiler/schedule/forms.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"

namespace tg::compiler {
namespace {

/// The input as [kept, reduced, kept].
Shape reduction_shape(const ops::Reduce& reduce, const Shape& shape) {
  Shape parts{1, 1, 1};
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const bool reduced =
        std::find(reduce.axes.begin(), reduce.axes.end(), axis) != reduce.axes.end();
    parts[reduced ? 1 : parts[1] == 1 ? 0 : 2] *= shape[axis];
  }
  return parts;
}

void sum_in_parts(Emitter& e, const View& in, int64_t taps, Scale scale, const View& out) {
  const Sliding full = window_sum(1, taps, in.shape[2], {});
  std::optional<View> total;
  for (int64_t first = 0; first < in.shape[1]; first += taps) {
    const int64_t count = std::min(taps, in.shape[1] - first);
    const View part = e.temporary(DType::I32, out.shape);
    slide(e, count == taps ? full : window_sum(1, count, in.shape[2], {}),
          in.slice(1, first, count), part);
    total = total ? e.wide(Vector::Kind::Add, *total, part) : part;
  }
  e.rescale_wide(*total, scale, out);
}

/// Long strides then take a kernel for each row and each column of the output, not for each pixel.
/// An average must be of int8 and unpadded, and passes through int16 sums.
void pool_by_axes(Emitter& e, const Sliding& pool, const View& in, const View& out) {
  const bool sums = pool.kind == Matrix::Kind::Average;
  const Matrix::Kind kind = sums ? Matrix::Kind::Sum : pool.kind;
  const View rows =
      e.temporary(sums ? DType::I16 : in.type, {out.shape[0], in.shape[1], in.shape[2]});
  slide(e, {kind, pool.y, {}}, in, rows);
  Finish finish = pool.finish;
  if (sums) finish.stage.scale = reciprocal(pool.y.taps * pool.x.taps);
  slide(e, {kind, {}, pool.x, finish}, rows, out);
  e.method = "along one axis and then the other, for its long strides";
}

}  // namespace

Sliding window_sum(int64_t height, int64_t width, int64_t channels, Scale scale) {
  return {Matrix::Kind::Depthwise,
          {height},
          {width},
          Finish::scaled({}),
          uniform_weights(std::vector<int16_t>(height * width, 1), channels, scale)};
}

int64_t most_sum_taps(const Limits& limits) {
  // A longer sum goes in parts that share their weights, since each tap costs a bit of flash.
  constexpr int64_t kWorthwhile = 4096;
  return std::min({kWorthwhile, limits.kernel_area, limits.extent, limits.weight_sum});
}

void lower_pool(Emitter& e) {
  const auto& pool = *e.node.as<ops::Pool>();
  const auto& [y, x] = pool.window;
  Sliding sliding{pool.kind == ops::Pool::Kind::Max ? Matrix::Kind::Max : Matrix::Kind::Average,
                  {pool.kernel_height, y.stride, 1, y.pad_before},
                  {pool.kernel_width, x.stride, 1, x.pad_before}};
  sliding.finish = sliding.finish.within(pool.bounds, e.output_type());
  e.for_each_image(e.input_type().shape[0], [&](int64_t image) {
    const View in = e.input().raw().at(image);
    const View out = e.output().raw().at(image);
    std::vector<std::function<void()>> alternatives{[&] { slide(e, sliding, in, out); }};
    const bool has_exact_sums = in.type == DType::I8 && !pool.window.is_padded() &&
                                pool.kernel_height <= -INT16_MIN / -INT8_MIN;
    if (std::min(y.stride, x.stride) > e.limits.stride &&
        (sliding.kind == Matrix::Kind::Max || has_exact_sums))
      alternatives.emplace_back([&] { pool_by_axes(e, sliding, in, out); });
    e.cheapest(alternatives);
  });
}

void lower_reduce(Emitter& e) {
  const auto& reduce = *e.node.as<ops::Reduce>();
  const Shape& shape = e.input_type().shape;
  const Shape parts = reduction_shape(reduce, shape);
  const int64_t count = parts[1];
  const int64_t channels = parts[2];
  const View in = e.input().reshaped(parts);
  const View out = e.output().reshaped({parts[0], 1, channels});
  if (reduce.kind == ops::Reduce::Kind::Max)
    return slide(e, {Matrix::Kind::Max, {}, {count}}, in.raw(), out.raw());

  const bool is_real = is_float(in.type);
  const Scale scale =
      is_real ? Scale{} : ops::reduce_scale(reduce, e.input_type(), e.output_type());
  const auto window = [&](int64_t height, int64_t width) {
    if (!is_real) return window_sum(height, width, channels, scale);
    const bool is_mean = reduce.kind == ops::Reduce::Kind::Mean;
    return Sliding{is_mean ? Matrix::Kind::Average : Matrix::Kind::Sum, {height}, {width}};
  };
  if (!is_real) e.method = "as a depthwise convolution of ones";
  const int64_t most_taps = most_sum_taps(e.limits);
  if (count > most_taps && !is_real) return sum_in_parts(e, in, most_taps, scale, out);
  // A sum over a whole image keeps the rows apart, so that the image may stay NHCWB16.
  if (shape.size() == 4 && shape == Shape{parts[0], shape[1], shape[2], channels} &&
      (parts[0] == 1 || e.parts_images(shape)) && shape[1] <= e.limits.kernel_height) {
    const Sliding sum = window(shape[1], shape[2]);
    return e.for_each_image(parts[0], [&](int64_t image) {
      slide(e, sum, e.input().at(image), out.slice(0, image, 1));
    });
  }
  slide(e, window(1, count), in, out);
}

}  // namespace tg::compiler
