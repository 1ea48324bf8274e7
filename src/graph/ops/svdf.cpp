#include "graph/ops/svdf.hpp"

#include <algorithm>
#include <numeric>

#include "graph/ops/elements.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

/// Moves `state` on by one step, and gives the units' sums. `to_state` turns a feature's sum into
/// a number of the state.
template <class T, class ToState>
WorkVector<T> filtered(Tensors inputs, WorkVector<T> (*numbers)(const Tensor&),
                       const WorkVector<T>& x, WorkVector<T>& state, const ToState& to_state) {
  const WorkVector<T> features = numbers(inputs[Svdf::kFeatureWeights]);
  const WorkVector<T> times = numbers(inputs[Svdf::kTimeWeights]);
  const WorkVector<T> bias = numbers(inputs[Svdf::kBias]);
  const int64_t batch = inputs[Svdf::kX].type.shape[0];
  const int64_t depth = inputs[Svdf::kX].type.shape[1];
  const int64_t filters = inputs[Svdf::kTimeWeights].type.shape[0];
  const int64_t memory = inputs[Svdf::kTimeWeights].type.shape[1];
  const int64_t rank = filters / std::ssize(bias);
  WorkVector<T> sums(batch * bias.size());
  for (size_t i = 0; i < sums.size(); ++i) sums[i] = bias[i % bias.size()];
  for (int64_t i = 0; i < batch * filters; ++i) {
    const T* row = &x[i / filters * depth];
    T* past = &state[i * memory];
    std::shift_left(past, past + memory, 1);
    past[memory - 1] =
        to_state(std::inner_product(row, row + depth, &features[i % filters * depth], T{0}));
    sums[i / rank] += std::inner_product(past, past + memory, &times[i % filters * memory], T{0});
  }
  return sums;
}

/// The real numbers of a float tensor, or of a hybrid layer's weights.
WorkVector<double> float_operand(const Tensor& tensor) {
  if (!tensor.type.quant) return doubles(tensor);
  WorkVector<double> numbers;
  numbers.reserve(tensor.type.elements());
  for (const int8_t stored : tensor.as<int8_t>())
    numbers.push_back(static_cast<double>(stored) * tensor.type.quant->scale());
  return numbers;
}

/// The matrix `x`, with each row rounded to 8 bits over its own range.
WorkVector<double> rounded_rows(const Tensor& x, bool is_symmetric) {
  WorkVector<float> steps = reals(x);
  WorkVector<double> numbers(steps.size());
  const size_t depth = x.type.shape[1];
  for (size_t first = 0; first < steps.size(); first += depth) {
    const double step = quantise_over_own_range({&steps[first], depth}, is_symmetric);
    for (size_t i = first; i < first + depth; ++i) numbers[i] = steps[i] * step;
  }
  return numbers;
}

}  // namespace

SvdfScales svdf_scales(Tensors inputs, const TensorType& output) {
  const auto scale = [&](Svdf::Operand operand) { return inputs[operand].type.quant->scale(); };
  return {to_scale(scale(Svdf::kX) * scale(Svdf::kFeatureWeights) / scale(Svdf::kState)),
          to_scale(scale(Svdf::kState) * scale(Svdf::kTimeWeights) / output.quant->scale())};
}

void Svdf::fields(FieldVisitor& visitor) {
  bounds.fields(visitor);
  visitor.field("is_symmetric", is_symmetric);
}

std::vector<TensorType> Svdf::infer(Types inputs) const {
  expect_inputs(inputs, kOperands);
  bounds.verify();
  for (int i = 0; i < kOperands; ++i) {
    expect_rank(fmt::format("input {}", i), inputs[i], i == kBias ? 1 : 2);
    if (inputs[i].elements() == 0) bad_input("its input {} is empty", i);
  }
  const Shape& x = inputs[kX].shape;
  const Shape& times = inputs[kTimeWeights].shape;
  const int64_t units = inputs[kBias].shape[0];
  if (inputs[kFeatureWeights].shape != Shape{times[0], x[1]} || times[0] % units != 0 ||
      inputs[kState].shape != Shape{x[0], times[0] * times[1]}) {
    bad_input("its weights {} and {}, bias {} and state {} do not fit {}",
              describe(inputs[kFeatureWeights]), describe(inputs[kTimeWeights]),
              describe(inputs[kBias]), describe(inputs[kState]), describe(inputs[kX]));
  }
  return one_output(inputs[kX], {x[0], units});
}

std::optional<std::string> Svdf::obstacle(Types inputs, Types outputs) const {
  const auto is_float32 = [](const TensorType& type) { return type.dtype == DType::F32; };
  const auto is_int8 = [](const TensorType& type) {
    return is_quantised(type) && type.dtype == DType::I8;
  };
  const TensorType& times = inputs[kTimeWeights];
  const TensorType& bias = inputs[kBias];
  const bool has_integer_form =
      all_are(is_int8, inputs.first(2), outputs) && is_quantised(times) && is_signed(times.dtype) &&
      is_quantised(inputs[kState]) && inputs[kState].dtype == times.dtype &&
      inputs[kFeatureWeights].quant->zero_point() == 0 && times.quant->zero_point() == 0 &&
      bias.dtype == DType::I32 && !(bias.quant && bias.quant->is_per_axis());
  const auto is_byte_weight = [](const TensorType& type) {
    return is_hybrid_weight(type) && !type.quant->is_per_axis();
  };
  const bool is_hybrid = is_float32(inputs[kX]) &&
                         all_are(is_byte_weight, inputs.subspan(kFeatureWeights, 2), {}) &&
                         all_are(is_float32, inputs.subspan(kBias), outputs);
  return obstacle_unless(all_are(is_float32, inputs, outputs) || is_hybrid || has_integer_form,
                         inputs, outputs);
}

void Svdf::evaluate(Tensors inputs, Tensors outputs) const {
  const Tensor& stored = inputs[kState];
  if (is_float(stored.type.dtype)) {
    WorkVector<double> state = doubles(stored);
    const WorkVector<double> x = inputs[kFeatureWeights].type.quant
                                     ? rounded_rows(inputs[kX], is_symmetric)
                                     : doubles(inputs[kX]);
    store_bounded(filtered(inputs, float_operand, x, state, std::identity()), outputs[0], bounds);
    return stored.set_doubles(state);
  }
  const SvdfScales scales = svdf_scales(inputs, outputs[0].type);
  const DType dtype = stored.type.dtype;
  const int64_t zero_point = stored.type.quant->zero_point();
  WorkVector<int64_t> state = centred(stored);
  // TFLite saturates before it adds the zero point, and then wraps around. Its sums are int32.
  WorkVector<int64_t> sums =
      filtered(inputs, centred, centred(inputs[kX]), state, [&](int64_t sum) {
        const int64_t feature =
            std::clamp(rescale(static_cast<int32_t>(sum), scales.to_state, Rounding::Double),
                       lowest(dtype), highest(dtype));
        return ((feature + zero_point - lowest(dtype)) & (highest(dtype) - lowest(dtype))) +
               lowest(dtype) - zero_point;
      });
  for (int64_t& sum : sums)
    sum = rescale(static_cast<int32_t>(sum), scales.to_output, Rounding::Double);
  store_centred(std::move(sums), outputs[0]);
  store_centred(std::move(state), stored);
}

}  // namespace tg::ops
