#include "graph/ops/cumulative_sum.hpp"

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

/// Sums are taken as `Arithmetic`, so that integers wrap.
template <class Arithmetic, class T>
WorkVector<T> summed(WorkVector<T> values, const Shape& shape, int64_t axis) {
  const int64_t inner = stride_of(shape, axis);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    if (i / inner % shape[axis] == 0) continue;
    values[i] = static_cast<T>(static_cast<Arithmetic>(values[i]) + values[i - inner]);
  }
  return values;
}

}  // namespace

void CumulativeSum::fields(FieldVisitor& visitor) { visitor.field("axis", axis); }

std::vector<TensorType> CumulativeSum::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  expect_axis(axis, inputs[0]);
  return one_output(inputs[0], inputs[0].shape);
}

std::optional<std::string> CumulativeSum::obstacle(Types inputs, Types outputs) const {
  return obstacle_unless(all_float(inputs, outputs) || all_are(is_plain_integer, inputs, outputs),
                         inputs, outputs);
}

void CumulativeSum::evaluate(Tensors inputs, Tensors outputs) const {
  const Tensor& x = inputs[0];
  if (is_float(x.type.dtype))
    return outputs[0].set_doubles(summed<double>(doubles(x), x.type.shape, axis));
  outputs[0].set_ints(summed<uint64_t>(ints(x), x.type.shape, axis));
}

}  // namespace tg::ops
