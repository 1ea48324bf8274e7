#include "graph/ops/arg_max.hpp"

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

/// `values` is [outer, extent, inner].
template <class T>
WorkVector<int64_t> first_largest(const WorkVector<T>& values, int64_t extent, int64_t inner) {
  WorkVector<int64_t> indices(values.size() / extent);
  for (int64_t i = 0; i < std::ssize(indices); ++i) {
    const T* line = &values[i / inner * extent * inner + i % inner];
    for (int64_t candidate = 1; candidate < extent; ++candidate) {
      if (line[candidate * inner] > line[indices[i] * inner]) indices[i] = candidate;
    }
  }
  return indices;
}

}  // namespace

void ArgMax::fields(FieldVisitor& visitor) { visitor.field("axis", axis); }

std::vector<TensorType> ArgMax::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  expect_axis(axis, inputs[0]);
  Shape shape = inputs[0].shape;
  if (shape[axis] == 0) bad_input("axis {} of {} is empty", axis, describe(inputs[0]));
  shape.erase(shape.begin() + axis);
  return {{DType::I64, std::move(shape)}};
}

std::optional<std::string> ArgMax::obstacle(Types inputs, Types outputs) const {
  const bool one_scale = !inputs[0].quant || !inputs[0].quant->is_per_axis();
  return obstacle_unless(
      one_scale && (outputs[0].dtype == DType::I32 || outputs[0].dtype == DType::I64), inputs,
      outputs);
}

void ArgMax::evaluate(Tensors inputs, Tensors outputs) const {
  const Tensor& x = inputs[0];
  const int64_t extent = x.type.shape[axis];
  const int64_t inner = stride_of(x.type.shape, axis);
  outputs[0].set_ints(is_float(x.type.dtype) ? first_largest(doubles(x), extent, inner)
                                             : first_largest(ints(x), extent, inner));
}

}  // namespace tg::ops
