#include "graph/ops/top_k.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

/// `keys` is [outer, extent, inner], and the result [outer, count, inner].
template <class T>
WorkVector<int64_t> best_indices(const TopK& op, const WorkVector<T>& keys, int64_t extent,
                                 int64_t inner) {
  const int64_t lines = std::ssize(keys) / extent;
  WorkVector<int64_t> indices(lines * op.count);
  for (int64_t line = 0; line < lines; ++line) {
    const T* first = &keys[line / inner * extent * inner + line % inner];
    WorkVector<int64_t> order = progression(extent, 0, 1);
    std::partial_sort(order.begin(), order.begin() + op.count, order.end(),
                      [&](int64_t a, int64_t b) {
                        const T x = first[a * inner];
                        const T y = first[b * inner];
                        return x == y ? a < b : (x > y) == op.largest;
                      });
    for (int64_t i = 0; i < op.count; ++i) {
      indices[(line / inner * op.count + i) * inner + line % inner] = order[i];
    }
  }
  return indices;
}

}  // namespace

void TopK::fields(FieldVisitor& visitor) {
  visitor.field("axis", axis);
  visitor.field("count", count);
  visitor.field("largest", largest);
}

std::vector<TensorType> TopK::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  expect_axis(axis, inputs[0]);
  Shape shape = inputs[0].shape;
  expect_range("count", count, 0, shape[axis]);
  shape[axis] = count;
  return {one_output(inputs[0], shape)[0], {DType::I64, shape}};
}

std::optional<std::string> TopK::obstacle(Types inputs, Types outputs) const {
  if (outputs[1].dtype == DType::I32 || outputs[1].dtype == DType::I64)
    return copy_obstacle(inputs, outputs);
  return obstacle_unless(false, inputs, outputs);
}

void TopK::evaluate(Tensors inputs, Tensors outputs) const {
  const Tensor& x = inputs[0];
  if (outputs[0].bytes().empty()) return;
  const int64_t extent = x.type.shape[axis];
  const int64_t inner = stride_of(x.type.shape, axis);
  WorkVector<int64_t> indices;
  if (is_float(x.type.dtype)) {
    WorkVector<double> keys = doubles(x);
    for (double& key : keys) key = std::isnan(key) ? HUGE_VAL : key;
    indices = best_indices(*this, keys, extent, inner);
  } else {
    indices = best_indices(*this, ordered_ints(x), extent, inner);
  }
  outputs[1].set_ints(indices);
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    indices[i] = (i / (count * inner) * extent + indices[i]) * inner + i % inner;
  }
  take(x, {indices}, outputs[0]);
}

}  // namespace tg::ops
