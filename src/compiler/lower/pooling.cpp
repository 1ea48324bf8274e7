#include <algorithm>

#include "compiler/lower/operators.hpp"
#include "compiler/schedule/forms.hpp"
#include "graph/ops/pool.hpp"

namespace tg::compiler {
namespace {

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
    std::vector<std::function<void()>> alternatives = sliding_alternatives(e, sliding, in, out);
    const bool has_exact_sums = in.type == DType::I8 && !pool.window.is_padded() &&
                                pool.kernel_height <= -INT16_MIN / -INT8_MIN;
    if (std::min(y.stride, x.stride) > e.limits.stride &&
        (sliding.kind == Matrix::Kind::Max || has_exact_sums))
      alternatives.emplace_back([&] { pool_by_axes(e, sliding, in, out); });
    e.cheapest(alternatives);
  });
}

}  // namespace tg::compiler
