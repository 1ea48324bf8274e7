#include "graph/ops/requantisation.hpp"

#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

template <class... Layers>
bool asks_to_round_once(const Op& op) {
  return ((op.name() == Layers::kName && static_cast<const Layers&>(op).rounds_once) || ...);
}

}  // namespace

SumScales::SumScales(const Op& op, const TensorType& x, const TensorType& weights,
                     const TensorType* bias, const TensorType& output)
    : x_(x.quant->scale()),
      weights_(*weights.quant),
      output_(output.quant->scale()),
      has_wide_sums_(x.dtype == DType::I16 && !(bias && bias->dtype == DType::I32)),
      rounds_once_(has_wide_sums_ || asks_to_round_once<Conv, ConvTranspose, FullyConnected>(op)),
      // TFLite's kernels from before per-channel scales multiply the two scales in single
      // precision.
      is_single_(!weights_.is_per_axis() &&
                 (x.dtype == DType::U8 || op.name() == FullyConnected::kName)) {}

SumScales::SumScales(const Op& op, Tensors inputs, const TensorType& output)
    : SumScales(op, inputs[0].type, inputs[1].type, inputs.size() > 2 ? &inputs[2].type : nullptr,
                output) {}

Rounding SumScales::rounding() const {
  if (!weights_.exact.empty()) return weights_.exact_rounding;
  return rounds_once_ ? Rounding::HalfUp : Rounding::Double;
}

Scale SumScales::of(int64_t channel) const {
  if (!weights_.exact.empty()) return weights_.exact[weights_.is_per_axis() ? channel : 0];
  const double product = is_single_ ? x_ * weights_.scale() : double{x_} * weights_.scale(channel);
  const Scale scale = to_scale(product / output_);
  return has_wide_sums_ ? to_short_scale(scale) : scale;
}

bool holds_products(const TensorType& output, const TensorType& right) {
  return is_quantised(output) ||
         (right.has_exact_scales() && output.quant == Quantisation::per_tensor(1, 0) &&
          (output.dtype == DType::I32 || output.dtype == DType::I64));
}

Requantisation requantisation(const Op& op, Tensors inputs, const TensorType& output) {
  const int64_t channels = inputs[1].type.shape[0];
  const SumScales scales(op, inputs, output);
  Requantisation result;
  result.bias = inputs.size() > 2 ? inputs[2].ints() : std::vector<int64_t>(channels);
  result.rounding = scales.rounding();
  for (int64_t channel = 0; channel < channels; ++channel)
    result.scales.push_back(scales.of(channel));
  return result;
}

void centre(const TensorType& type, ByteSpan stored, std::span<int16_t> values) {
  const Quantisation& quant = *type.quant;
  if (type.dtype == DType::I16) {
    std::ranges::copy(stored, reinterpret_cast<uint8_t*>(values.data()));
  } else if (type.dtype == DType::I8) {
    std::ranges::transform(stored, values.begin(),
                           [](uint8_t x) { return static_cast<int8_t>(x); });
  } else {
    TG_ASSERT(type.dtype == DType::U8);
    std::ranges::copy(stored, values.begin());
  }
  const int64_t run = quant.is_per_axis() ? stride_of(type.shape, quant.axis) : std::ssize(values);
  for (int64_t start = 0; start < std::ssize(values); start += run) {
    const int32_t zero_point = quant.zero_point(start / run % std::ssize(quant.scales));
    for (int64_t i = start; i < start + run; ++i) values[i] = int16_t(values[i] - zero_point);
  }
}

void expect_weights_and_bias(Types inputs, int weight_rank) {
  expect_inputs(inputs, 2, 3);
  expect_rank("weight tensor", inputs[1], weight_rank);
  if (inputs[1].elements() == 0) bad_input("its weights {} are empty", describe(inputs[1]));
  if (inputs.size() > 2 && inputs[2].shape != Shape{inputs[1].shape[0]}) {
    bad_input("its bias {} does not fit weights {}", describe(inputs[2]), describe(inputs[1]));
  }
}

std::optional<std::string> weighted_obstacle(Types inputs, Types outputs) {
  const auto fits_float = [](const TensorType& type) {
    return type.dtype == DType::F32 || is_half(type.dtype);
  };
  if (all_are(fits_float, inputs, outputs)) return std::nullopt;
  const TensorType& x = inputs[0];
  const TensorType& weights = inputs[1];
  const bool byte_weights = weights.quant && byte_width(weights.dtype) == 1;
  if (is_float(x.dtype) && byte_weights) {
    return "it has 8-bit weights and float activations (hybrid quantisation); start from the "
           "float model, or from a fully quantised one";
  }
  const bool integer_bias =
      inputs.size() < 3 || inputs[2].dtype == DType::I32 || inputs[2].dtype == DType::I64;
  return obstacle_unless(is_quantised(x) && (x.dtype != DType::I16 || x.quant->zero_point() == 0) &&
                             byte_weights && weights.quant->axis == 0 && integer_bias &&
                             holds_products(outputs[0], weights),
                         inputs, outputs);
}

void finish_sums(const Op& op, Tensors inputs, WorkVector<int64_t> sums, const Bounds& bounds,
                 const Tensor& output) {
  const int64_t channels = inputs[1].type.shape[0];
  const WorkVector<int64_t> bias =
      inputs.size() > 2 ? ints(inputs[2]) : WorkVector<int64_t>(channels);
  const SumScales rule(op, inputs, output.type);
  WorkVector<Scale> scales(channels);
  for (int64_t channel = 0; channel < channels; ++channel) scales[channel] = rule.of(channel);
  for (size_t start = 0; start < sums.size(); start += channels) {
    for (int64_t channel = 0; channel < channels; ++channel) {
      int64_t& sum = sums[start + channel];
      sum = static_cast<int64_t>(static_cast<uint64_t>(sum) + bias[channel]);
      sum = rescale(sum, scales[channel], rule.rounding());
    }
  }
  store_centred(std::move(sums), output, bounds);
}

void finish_sums(const Op&, Tensors inputs, WorkVector<float> sums, const Bounds& bounds,
                 const Tensor& output) {
  const WorkVector<float> bias =
      inputs.size() > 2 ? reals(inputs[2]) : WorkVector<float>(inputs[1].type.shape[0]);
  const auto [min, max] = bounds;
  for (size_t start = 0; start < sums.size(); start += bias.size()) {
    float* row = &sums[start];
    for (size_t i = 0; i < bias.size(); ++i) row[i] = limit(row[i] + bias[i], min, max);
  }
  store_reals(sums, output);
}

}  // namespace tg::ops
