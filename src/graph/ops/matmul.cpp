#include "graph/ops/matmul.hpp"

#include "graph/ops/convert.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/requantisation.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

WorkVector<uint64_t> wrapping(const WorkVector<int64_t>& values) {
  return {values.begin(), values.end()};
}

}  // namespace

std::vector<TensorType> MatMul::infer(Types inputs) const {
  expect_inputs(inputs, 2);
  const Shape& a = inputs[0].shape;
  const Shape& b = inputs[1].shape;
  if (a.size() < 2 || b.size() < 2 || a.back() != b.end()[-2]) {
    bad_input("{} and {} cannot be multiplied", describe(inputs[0]), describe(inputs[1]));
  }
  Shape shape = broadcast_shape({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
  shape.push_back(a.end()[-2]);
  shape.push_back(b.back());
  return one_output(inputs[0], std::move(shape));
}

std::optional<std::string> MatMul::obstacle(Types inputs, Types outputs) const {
  const bool has_scales =
      all_are(is_quantised, inputs, {}) && holds_products(outputs[0], inputs[1]);
  return obstacle_unless(
      all_float(inputs, outputs) || has_scales || all_are(is_plain_integer, inputs, outputs),
      inputs, outputs);
}

void MatMul::evaluate(Tensors inputs, Tensors outputs) const {
  const TensorType& out = outputs[0].type;
  const Tensor& a = inputs[0];
  const Tensor& b = inputs[1];
  const auto product = [&](auto read) {
    return matrix_product(read(a), a.type.shape, read(b), b.type.shape, out.shape);
  };
  if (out.dtype == DType::F32) return store_reals(product(reals), outputs[0]);
  if (is_float(out.dtype)) return outputs[0].set_doubles(product(doubles));
  const auto wrapped = product([](const Tensor& operand) { return wrapping(centred(operand)); });
  WorkVector<int64_t> sums(wrapped.begin(), wrapped.end());
  if (!out.quant) return outputs[0].set_ints(sums);
  const Scale scale = matmul_scale(a.type, b.type, out);
  const Rounding rounding = matmul_rounding(a.type, b.type);
  for (int64_t& sum : sums) sum = rescale(sum, scale, rounding);
  store_centred(std::move(sums), outputs[0]);
}

WorkVector<int64_t> matrix_starts(Extents operand, Extents output) {
  const Extents own = operand.first(operand.size() - 2);
  const int64_t size = element_count(operand.last(2));
  return broadcast(progression(element_count(own), 0, size), own, output.first(output.size() - 2));
}

Scale matmul_scale(const TensorType& left, const TensorType& right, const TensorType& output) {
  if (right.has_exact_scales()) return right.quant->exact[0];
  const float product = left.quant->scale() * right.quant->scale();
  const Scale scale = to_scale(double{product} / output.quant->scale());
  return left.dtype == DType::I16 ? to_short_scale(scale) : scale;
}

Rounding matmul_rounding(const TensorType& left, const TensorType& right) {
  if (right.has_exact_scales()) return right.quant->exact_rounding;
  return left.dtype == DType::I16 ? Rounding::HalfUp : Rounding::Double;
}

}  // namespace tg::ops
