#include "graph/ops/hybrid.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/elements.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

constexpr const char* kHybridKinds[] = {"conv", "depthwise", "fully_connected"};

/// std::round() for numbers under 2^23, in a form that compilers vectorise.
float rounded(float x) {
  constexpr float kWhole = 0x1p23F;
  const float even = std::abs(x) + kWhole - kWhole;
  return std::copysign(even + (std::abs(x) - even == 0.5F ? 1.F : 0.F), x);
}

}  // namespace

float quantise_over_own_range(std::span<float> values, bool is_symmetric) {
  float least = 0;
  float most = 0;
  for (const float value : values) {
    least = std::min(least, value);
    most = std::max(most, value);
  }
  if (least == most) return 1;
  if (is_symmetric) {
    const float reach = std::max(-least, most);
    for (float& value : values) value = limit(rounded(value * (127 / reach)), -127.F, 127.F);
    return reach / 127;
  }
  const double step = (double{most} - least) / 255;
  const auto zero = static_cast<float>(limit(std::round(-128 - least / step), -128.0, 127.0));
  const float gain = 1 / static_cast<float>(step);
  for (float& value : values) value = limit(rounded(zero + value * gain), -128.F, 127.F) - zero;
  return static_cast<float>(step);
}

bool is_hybrid_weight(const TensorType& type) {
  return type.quant && type.quant->axis == 0 &&
         (type.dtype == DType::I8 || type.dtype == DType::U8);
}

void Hybrid::fields(FieldVisitor& visitor) {
  visitor.field("kind", kind, kHybridKinds);
  conv.fields(visitor);
  visitor.field("is_symmetric", is_symmetric);
}

std::vector<TensorType> Hybrid::infer(Types inputs) const {
  conv.bounds.verify();
  return kind == Kind::FullyConnected ? FullyConnected{}.infer(inputs) : conv.infer(inputs);
}

std::optional<std::string> Hybrid::obstacle(Types inputs, Types outputs) const {
  return obstacle_unless(inputs[0].dtype == DType::F32 && is_hybrid_weight(inputs[1]) &&
                             (inputs.size() < 3 || inputs[2].dtype == DType::F32) &&
                             outputs[0].dtype == DType::F32,
                         inputs, outputs);
}

void Hybrid::evaluate(Tensors inputs, Tensors outputs) const {
  const std::span<float> sums = outputs[0].as<float>();
  if (sums.empty()) return;
  const Shape& shape = inputs[0].type.shape;
  const Shape& kernel = inputs[1].type.shape;
  const int64_t parts = kind == Kind::FullyConnected ? std::ssize(sums) / kernel[0] : shape[0];
  WorkVector<float> x = reals(inputs[0]);
  const size_t length = x.size() / parts;
  WorkVector<float> steps;
  for (int64_t part = 0; part < parts; ++part)
    steps.push_back(
        quantise_over_own_range(std::span(x).subspan(part * length, length), is_symmetric));

  // Floats hold these sums exactly up to 2^24, and TFLite rounds larger ones to floats too.
  const std::span<int8_t> stored = inputs[1].as<int8_t>();
  const WorkVector<float> weights(stored.begin(), stored.end());
  std::ranges::copy(kind == Kind::FullyConnected
                        ? FullyConnected::sums(x, weights, kernel[1])
                        : conv.sums(inputs, x, weights, outputs[0].type.shape),
                    sums.begin());
  const WorkVector<float> bias =
      inputs.size() > 2 ? reals(inputs[2]) : WorkVector<float>(kernel[0]);
  WorkVector<float> scales;
  for (int64_t c = 0; c < kernel[0]; ++c) scales.push_back(inputs[1].type.quant->scale(c));
  const std::span<uint8_t> results = *outputs[0].storage;
  const size_t size = results.size() / parts;
  for (int64_t part = 0; part < parts; ++part)
    scale_back(results.subspan(part * size, size), steps[part], scales, bias);
}

void Hybrid::scale_back(std::span<uint8_t> sums, float step, std::span<const float> scales,
                        std::span<const float> bias) const {
  // The order of the products is TFLite's, since the next layer's rounding can turn on a last bit.
  const bool scales_first = kind == Kind::Conv && !is_symmetric;
  const auto [min, max] = conv.bounds;
  for (size_t first = 0; first < sums.size(); first += scales.size_bytes()) {
    uint8_t* __restrict row = &sums[first];
    for (size_t c = 0; c < scales.size(); ++c) {
      const auto sum = load<float>(row + c * sizeof(float));
      const float real =
          sum * (scales_first ? scales[c] : scales[c] * step) * (scales_first ? step : 1);
      store(row + c * sizeof(float), limit(real + bias[c], min, max));
    }
  }
}

}  // namespace tg::ops
