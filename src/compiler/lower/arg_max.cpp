// The index of the largest element along an axis.
#include <algorithm>

#include "compiler/lower/operators.hpp"
#include "graph/ops/arg_max.hpp"

namespace tg::compiler {
namespace {

using enum Vector::Kind;

/// `in` is [outer, count, inner], and `out` [outer, 1, inner].
void arg_max_along_width(Emitter& e, const View& in, const View& out) {
  for (int64_t first = 0; first < in.shape[0]; first += e.limits.extent) {
    const int64_t rows = std::min(e.limits.extent, in.shape[0] - first);
    slide(e, {Matrix::Kind::ArgMaxX, {}, {in.shape[1]}, Finish::scaled({}, Rounding::Floor)},
          in.slice(0, first, rows), out.slice(0, first, rows));
  }
}

void arg_max_natively(Emitter& e) {
  const Shape& shape = e.input_type().shape;
  const int64_t axis = e.node.as<ops::ArgMax>()->axis;
  const int64_t outer = element_count({shape.begin(), shape.begin() + axis});
  const int64_t inner = element_count({shape.begin() + axis + 1, shape.end()});
  const View in = e.input().raw().reshaped({outer, shape[axis], inner});
  const View out = e.output().reshaped({outer, 1, inner});
  std::vector<std::function<void()>> alternatives{[&] { arg_max_along_width(e, in, out); }};
  // The array compares whole pixels, so one channel wastes most of it.
  if (inner == 1 && outer > 1 && outer <= e.limits.extent) {
    alternatives.emplace_back([&] {
      e.method = "on its transposed input";
      const View turned = e.temporary(in.type, {1, shape[axis], outer});
      e.copy(in.transposed({2, 1, 0}), turned);
      arg_max_along_width(e, turned, out.reshaped({1, 1, outer}));
    });
  }
  e.cheapest(alternatives);
}

}  // namespace

void lower_arg_max(Emitter& e) {
  if (e.lowerer.abilities.has_arg_max) return arg_max_natively(e);
  constexpr int64_t kIndices = 128;
  const int64_t classes = e.input_type().shape.back();
  const int64_t pixels = e.input_type().elements() / classes;
  // Each value gets seven more bits, which are largest for the first index.
  Weights weights{std::vector<int16_t>(classes, kIndices), {}, std::vector<Scale>(classes)};
  for (int64_t index = 0; index < classes; ++index) weights.bias.push_back(kIndices - 1 - index);
  const Sliding tag{.kind = Matrix::Kind::Depthwise,
                    .finish = Finish::scaled({}),
                    .weights = std::make_shared<const Weights>(std::move(weights))};
  // An interpolated table steps every 128 values; these entries fall by one for each value between.
  std::vector<int64_t> sawtooth;
  for (int entry = 0; entry < 512; ++entry)
    sawtooth.insert(sawtooth.end(), {kIndices - 1, -kIndices});
  const Finish untag = e.table(DType::I16, Tensor::from_ints({DType::I16, {1024}}, sawtooth));

  const int64_t words = byte_width(e.output_type().dtype) / 4;
  const View results = View::dense(e.output().buffer, DType::I32, 0, {1, pixels, words});
  for (int64_t first = 0; first < pixels; first += e.limits.extent) {
    const int64_t count = std::min(e.limits.extent, pixels - first);
    const View tagged = e.temporary(DType::I16, {1, count, classes});
    slide(e, tag, e.input().raw().reshaped({1, pixels, classes}).slice(1, first, count), tagged);
    const View indices = e.temporary(DType::I16, {1, count, 1});
    e.copy(channel_maxima(e, tagged), indices, untag);
    // An int64 is an int32 and a zero.
    for (int64_t word = 0; word < words; ++word) {
      e.binary(Mul, indices, e.constant(DType::I16, {}, word == 0 ? 1 : 0),
               results.slice(1, first, count).slice(2, word, 1));
    }
  }
  e.method = "as the maximum of its values tagged with their indices";
}

}  // namespace tg::compiler
