#include "graph/ops/convert.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

constexpr const char* kTies[] = {"away_from_zero", "to_even"};

bool is_per_tensor(const TensorType& type) { return type.quant && !type.quant->is_per_axis(); }

/// The nearest integer, for |value| < 2^62. The library's functions are calls on plain x86-64.
int64_t nearest(float value, Convert::Ties ties) {
  const auto whole = static_cast<int64_t>(value);
  const float rest = std::abs(value - static_cast<float>(whole));
  const bool tie_moves = (ties == Convert::Ties::AwayFromZero) | (whole & 1);
  const bool moves = (rest > 0.5F) | ((rest == 0.5F) & tie_moves);
  return whole + moves * (value < 0 ? -1 : 1);
}

}  // namespace

int64_t steps_in(float real, float scale, Convert::Ties ties) {
  const float steps = limit(real / scale, -0x1p61F, 0x1p61F);
  return std::isnan(steps) ? 0 : nearest(steps, ties);
}

Scale requantise_scale(const TensorType& input, const TensorType& output) {
  return to_scale(double{input.quant->scale()} / output.quant->scale());
}

void store_reals(std::span<const float> reals, const Tensor& output, Convert::Ties ties,
                 bool by_reciprocal) {
  const TensorType& type = output.type;
  if (type.dtype == DType::F32) {
    std::copy(reals.begin(), reals.end(), output.as<float>().begin());
    return;
  }
  if (!type.quant) return output.set_doubles(WorkVector<double>(reals.begin(), reals.end()));
  const Quantisation& quant = *type.quant;
  const IntRange range = Bounds{}.stored(type);
  const int64_t run = quant.is_per_axis() ? stride_of(type.shape, quant.axis) : std::ssize(reals);
  WorkVector<int64_t> values(reals.size());
  for (int64_t start = 0; start < std::ssize(reals); start += run) {
    const int64_t index = start / run % std::ssize(quant.scales);
    const float scale = quant.scale(index);
    const int64_t zero_point = quant.zero_point(index);
    for (int64_t i = start; i < start + run; ++i) {
      const int64_t steps = by_reciprocal ? steps_in(reals[i] * (1 / scale), 1, ties)
                                          : steps_in(reals[i], scale, ties);
      values[i] = range.clamp(steps + zero_point);
    }
  }
  output.set_ints(values);
}

void Convert::fields(FieldVisitor& visitor) {
  visitor.field("ties", ties, kTies);
  visitor.field("rounds_once", rounds_once);
  visitor.field("by_reciprocal", by_reciprocal);
}

std::vector<TensorType> Convert::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  return {{DType::F32, inputs[0].shape}};
}

std::optional<std::string> Convert::obstacle(Types inputs, Types outputs) const {
  const auto holds_reals = [](const TensorType& type) {
    return is_float(type.dtype) || (type.quant && byte_width(type.dtype) <= 4);
  };
  return obstacle_unless(all_are(holds_reals, inputs, outputs), inputs, outputs);
}

void Convert::evaluate(Tensors inputs, Tensors outputs) const {
  const TensorType& from = inputs[0].type;
  const TensorType& to = outputs[0].type;
  if (is_per_tensor(from) && is_per_tensor(to)) {
    const Scale scale = requantise_scale(from, to);
    map_centred(inputs[0], outputs[0], {},
                [&](int64_t x) { return rescale(x, scale, rounding()); });
  } else if (!from.quant && !to.quant) {
    outputs[0].set_doubles(doubles(inputs[0]));
  } else {
    store_reals(reals(inputs[0]), outputs[0], ties, by_reciprocal);
  }
}

}  // namespace tg::ops
