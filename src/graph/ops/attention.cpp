#include "graph/ops/attention.hpp"

#include "base/error.hpp"
#include "base/half.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/softmax.hpp"

namespace tg::ops {
namespace {

/// The shape of queries times keys.
WorkVector<int64_t> scores_shape(Extents queries, Extents keys) {
  WorkVector<int64_t> shape(std::max(queries.size(), keys.size()), 1);
  for (const Extents operand : {queries, keys}) {
    for (size_t back = 1; back <= operand.size(); ++back) {
      const int64_t extent = operand[operand.size() - back];
      if (extent != 1) shape[shape.size() - back] = extent;
    }
  }
  shape.end()[-2] = queries.end()[-2];
  shape.back() = keys.back();
  return shape;
}

/// Products are summed in `Sum`. `stored` rounds what each operator in turn would store.
template <class Sum, class Round>
WorkVector<Sum> attend(float scale, Tensors inputs, const Shape& output,
                       WorkVector<Sum> (*read)(const Tensor&), const Round& stored) {
  const auto shape_of = [&](size_t index) { return Extents(inputs[index].type.shape); };
  const WorkVector<int64_t> shape = scores_shape(shape_of(0), shape_of(1));
  const WorkVector<Sum> products =
      matrix_product(read(inputs[0]), shape_of(0), read(inputs[1]), shape_of(1), shape);
  WorkVector<float> scores(products.size());
  for (size_t i = 0; i < scores.size(); ++i)
    scores[i] = stored(double{stored(products[i])} * scale);
  if (inputs.size() == 4) {
    const WorkVector<double> mask = broadcast(doubles(inputs[3]), shape_of(3), shape);
    for (size_t i = 0; i < scores.size(); ++i) scores[i] = stored(scores[i] + mask[i]);
  }
  real_softmax<float>(scores, shape.back(), 1);
  WorkVector<Sum> weights(scores.size());
  std::ranges::transform(scores, weights.begin(), stored);
  return matrix_product(weights, shape, read(inputs[2]), shape_of(2), output);
}

}  // namespace

void Attention::fields(FieldVisitor& visitor) { visitor.field("scale", scale); }

std::vector<TensorType> Attention::infer(Types inputs) const {
  if (inputs.size() != 3 && inputs.size() != 4)
    bad_input("has {} inputs, expected 3 or 4", inputs.size());
  const TensorType scores = MatMul().infer(inputs.first(2))[0];
  tg::verify(scores);
  if (inputs.size() == 4 &&
      Binary().infer(std::vector{scores, inputs[3]})[0].shape != scores.shape) {
    bad_input("its mask {} does not broadcast to its scores {}", describe(inputs[3]),
              describe(scores));
  }
  return MatMul().infer(std::vector{scores, inputs[2]});
}

std::optional<std::string> Attention::obstacle(Types inputs, Types outputs) const {
  for (const TensorType& type : inputs) {
    if (type.dtype != outputs[0].dtype || (type.dtype != DType::F32 && type.dtype != DType::F16)) {
      return "it takes only float32 or only float16, not " + describe(type);
    }
  }
  return std::nullopt;
}

void Attention::evaluate(Tensors inputs, Tensors outputs) const {
  const Tensor& output = outputs[0];
  const auto single = [](double x) { return static_cast<float>(x); };
  if (output.type.dtype == DType::F32)
    return store_reals(attend(scale, inputs, output.type.shape, reals, single), output);
  const auto half = [&](double x) { return half_to_float(float_to_half(single(x))); };
  output.set_doubles(attend(scale, inputs, output.type.shape, doubles, half));
}

}  // namespace tg::ops
