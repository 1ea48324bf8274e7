#include "graph/ops/conv.hpp"

#include "graph/ops/elements.hpp"
#include "graph/ops/products.hpp"
#include "graph/ops/requantisation.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

/// [O, rest] becomes [rest, O], so that the inner loops run along the output channels.
template <class T>
WorkVector<T> channels_last(const WorkVector<T>& weights, int64_t channels) {
  const int64_t rest = std::ssize(weights) / channels;
  WorkVector<T> result(weights.size());
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t i = 0; i < rest; ++i) result[i * channels + channel] = weights[channel * rest + i];
  }
  return result;
}

/// Adds what one input pixel gives through one tap, whose weights are [depth, channels].
template <class T, class Sum>
void add_tap(const T* pixel, const T* tap, int64_t groups, int64_t depth, int64_t channels,
             Sum* __restrict sums) {
  if (depth == 1 && groups == channels) {
    for (int64_t i = 0; i < channels; ++i) sums[i] += pixel[i] * tap[i];
    return;
  }
  const int64_t share = channels / groups;
  for (int64_t group = 0; group < groups; ++group) {
    add_products(pixel + group * depth, tap + group * share, depth, share, channels,
                 sums + group * share);
  }
}

template <class Sum, class T>
WorkVector<Sum> convolve(const Conv& conv, Tensors inputs, const WorkVector<T>& x,
                         const WorkVector<T>& weights, const Shape& out) {
  const Shape& in = inputs[0].type.shape;
  const Shape& kernel = inputs[1].type.shape;
  const Window& window = conv.window;
  const WorkVector<T> taps = channels_last(weights, out[3]);
  WorkVector<Sum> sums(element_count(out));
  Sum* next = sums.data();
  for (int64_t line = 0; line < out[0] * out[1]; ++line) {
    const int64_t image = line / out[1];
    const int64_t row = line % out[1];
    const Interval rows = window.y.real_taps(row, in[1], kernel[1]);
    for (int64_t column = 0; column < out[2]; ++column, next += out[3]) {
      const Interval columns = window.x.real_taps(column, in[2], kernel[2]);
      for (int64_t ky = rows.begin; ky < rows.end; ++ky) {
        const int64_t first = (image * in[1] + window.y.source(row, ky)) * in[2];
        for (int64_t kx = columns.begin; kx < columns.end; ++kx) {
          add_tap(&x[(first + window.x.source(column, kx)) * in[3]],
                  &taps[(ky * kernel[2] + kx) * kernel[3] * out[3]], conv.groups, kernel[3], out[3],
                  next);
        }
      }
    }
  }
  return sums;
}

}  // namespace

void Conv::fields(FieldVisitor& visitor) {
  window.fields(visitor);
  visitor.field("groups", groups);
  bounds.fields(visitor);
  visitor.field("rounds_once", rounds_once);
}

std::vector<TensorType> Conv::infer(Types inputs) const {
  expect_weights_and_bias(inputs, 4);
  expect_rank("input", inputs[0], 4);
  expect_range("group count", groups, 1, kMaxAttribute);
  window.verify();
  bounds.verify();
  const Shape& in = inputs[0].shape;
  const Shape& kernel = inputs[1].shape;
  if (kernel[3] * groups != in[3] || kernel[0] % groups != 0) {
    bad_input("its weights {} in {} groups do not fit input {}", describe(inputs[1]), groups,
              describe(inputs[0]));
  }
  return one_output(inputs[0], {in[0], window.y.positions(in[1], kernel[1]),
                                window.x.positions(in[2], kernel[2]), kernel[0]});
}

std::optional<std::string> Conv::obstacle(Types inputs, Types outputs) const {
  return weighted_obstacle(inputs, outputs);
}

WorkVector<float> Conv::sums(Tensors inputs, const WorkVector<float>& x,
                             const WorkVector<float>& weights, const Shape& output) const {
  return convolve<float>(*this, inputs, x, weights, output);
}

void Conv::evaluate(Tensors inputs, Tensors outputs) const {
  const Shape& out = outputs[0].type.shape;
  if (inputs[0].type.quant) {
    finish_sums(*this, inputs,
                convolve<int64_t>(*this, inputs, centred_weights<WorkVector<int16_t>>(inputs[0]),
                                  centred_weights<WorkVector<int16_t>>(inputs[1]), out),
                bounds, outputs[0]);
  } else {
    finish_sums(*this, inputs, sums(inputs, reals(inputs[0]), reals(inputs[1]), out), bounds,
                outputs[0]);
  }
}

}  // namespace tg::ops
