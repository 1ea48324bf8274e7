#include "graph/ops/pool.hpp"

#include <algorithm>

#include "base/fixed_point.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

constexpr const char* kPoolKinds[] = {"max", "average"};

double mean(double sum, int64_t count) { return sum / static_cast<double>(count); }
int64_t mean(int64_t sum, int64_t count) { return divide_half_away(sum, count); }

/// A window that holds only padding gives `empty`.
template <class T>
WorkVector<T> pool(const Pool& op, const WorkVector<T>& x, const Shape& in, const Shape& out,
                   T empty) {
  const Window& window = op.window;
  const int64_t depth = in[3];
  WorkVector<T> result(element_count(out), empty);
  for (int64_t pixel = 0; pixel * depth < std::ssize(result); ++pixel) {
    const int64_t image = pixel / (out[1] * out[2]);
    const int64_t row = pixel / out[2] % out[1];
    const int64_t column = pixel % out[2];
    const Interval rows = window.y.real_taps(row, in[1], op.kernel_height);
    const Interval columns = window.x.real_taps(column, in[2], op.kernel_width);
    T* target = &result[pixel * depth];
    int64_t count = 0;
    for (int64_t ky = rows.begin; ky < rows.end; ++ky) {
      const int64_t first = (image * in[1] + window.y.source(row, ky)) * in[2];
      for (int64_t kx = columns.begin; kx < columns.end; ++kx) {
        const T* source = &x[(first + window.x.source(column, kx)) * depth];
        if (count++ == 0) {
          std::copy_n(source, depth, target);
        } else if (op.kind == Pool::Kind::Max) {
          for (int64_t i = 0; i < depth; ++i) target[i] = std::max(target[i], source[i]);
        } else {
          for (int64_t i = 0; i < depth; ++i) target[i] += source[i];
        }
      }
    }
    if (op.kind == Pool::Kind::Average && count > 0) {
      for (int64_t i = 0; i < depth; ++i) target[i] = mean(target[i], count);
    }
  }
  return result;
}

}  // namespace

void Pool::fields(FieldVisitor& visitor) {
  visitor.field("kind", kind, kPoolKinds);
  visitor.field("kernel_height", kernel_height);
  visitor.field("kernel_width", kernel_width);
  window.fields(visitor);
  bounds.fields(visitor);
}

std::vector<TensorType> Pool::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  expect_rank("input", inputs[0], 4);
  expect_range("kernel height", kernel_height, 1, kMaxAttribute);
  expect_range("kernel width", kernel_width, 1, kMaxAttribute);
  window.verify();
  bounds.verify();
  const Shape& in = inputs[0].shape;
  return one_output(inputs[0], {in[0], window.y.positions(in[1], kernel_height),
                                window.x.positions(in[2], kernel_width), in[3]});
}

std::optional<std::string> Pool::obstacle(Types inputs, Types outputs) const {
  const DType dtype = inputs[0].dtype;
  if (!is_float(dtype) && byte_width(dtype) > 2) return obstacle_unless(false, inputs, outputs);
  return copy_obstacle(inputs, outputs);
}

void Pool::evaluate(Tensors inputs, Tensors outputs) const {
  const Shape& in = inputs[0].type.shape;
  const TensorType& type = outputs[0].type;
  if (is_float(type.dtype)) {
    return store_bounded(pool(*this, doubles(inputs[0]), in, type.shape, 0.0), outputs[0], bounds);
  }
  const int64_t zero = type.quant ? type.quant->zero_point() : 0;
  WorkVector<int64_t> values = pool(*this, ints(inputs[0]), in, type.shape, zero);
  const IntRange range = bounds.stored(type);
  for (int64_t& value : values) value = range.clamp(value);
  outputs[0].set_ints(values);
}

}  // namespace tg::ops
