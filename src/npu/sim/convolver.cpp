#include "npu/sim/convolver.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/float_conv.hpp"
#include "kernels/integer_conv.hpp"
#include "npu/sim/arithmetic.hpp"
#include "npu/sim/reals.hpp"

namespace tg::sim {
namespace {

constexpr int kLargestKernelWeight = 255;

kernels::ConvGeometry geometry(const Matrix& matrix) {
  const Extent in = upscaled_shape(matrix);
  const Extent& out = matrix.output.shape;
  const KernelAxis& y = matrix.y;
  const KernelAxis& x = matrix.x;
  const auto n = [](int64_t value) { return static_cast<int>(value); };
  return {n(in.height),    n(in.width),     n(in.channels),
          n(out.height),   n(out.width),    n(out.channels),
          n(y.taps),       n(x.taps),       n(y.stride),
          n(x.stride),     n(y.dilation),   n(x.dilation),
          n(y.pad_before), n(x.pad_before), matrix.kind == Matrix::Kind::Depthwise};
}

template <class T>
ByteSpan bytes_in(const std::vector<T>& values) {
  return {reinterpret_cast<const uint8_t*>(values.data()), values.size() * sizeof(T)};
}

kernels::FloatConv float_kernel(const Matrix& matrix, std::span<const float> weights,
                                std::span<const float> bias) {
  const int64_t groups = matrix.sums_channels() ? 1 : matrix.input.shape.channels;
  return {geometry(matrix), {weights, bias, static_cast<int>(groups)}};
}

void run_floats(const kernels::Convolution& kernel, const Matrix& matrix, ByteSpan input,
                Bytes& output, Workspace& space) {
  to_floats(input, matrix.input.type, space.real_inputs);
  space.real_sums.resize(matrix.output.shape.elements());
  kernel.run(bytes_in(space.real_inputs).data(), reinterpret_cast<uint8_t*>(space.real_sums.data()),
             space.workers);
  finish_reals(matrix, space.real_sums, output);
}

/// `bias` plus the products, for inputs that are `offset` more than they stand for.
int64_t narrow_sum(std::span<const int64_t> window, const int16_t* filter, int64_t bias,
                   int64_t offset, const Arithmetic& arithmetic) {
  const auto saturated = [](int64_t value, int bits) {
    const int64_t half = int64_t{1} << (bits - 1);
    return std::clamp(value, -half, half - 1);
  };
  for (size_t i = 0; i < window.size(); ++i) bias -= offset * filter[i];
  int64_t sum = saturated(bias, arithmetic.accumulator_bits);
  int64_t part = 0;
  for (int64_t i = 0; i < std::ssize(window); ++i) {
    part += (window[i] + offset) * filter[i];
    if ((i + 1) % std::max<int64_t>(arithmetic.partial_sum_depth, 1) != 0 &&
        i + 1 < std::ssize(window))
      continue;
    sum =
        saturated(sum + saturated(part, arithmetic.partial_sum_bits), arithmetic.accumulator_bits);
    part = 0;
  }
  return sum;
}

/// Row by row of the output's channels: one matrix of a dense factor.
template <class T>
std::vector<T> filters_of(const Matrix& product, const T* factor) {
  const int64_t depth = product.input.shape.channels;
  const int64_t outputs = product.output.shape.channels;
  std::vector<T> filters(factor, factor + depth * outputs);
  for (int64_t i = 0; i < depth && !product.factor_is_transposed; ++i) {
    for (int64_t output = 0; output < outputs; ++output)
      filters[output * depth + i] = factor[i * outputs + output];
  }
  return filters;
}

}  // namespace

Extent upscaled_shape(const Matrix& matrix) {
  if (matrix.upscale == Matrix::Upscale::None) return matrix.input.shape;
  return {matrix.y.inputs(matrix.output.shape.height), matrix.x.inputs(matrix.output.shape.width),
          matrix.input.shape.channels};
}

Convolver::Convolver(const Matrix& matrix, Weights weights, const Arithmetic& arithmetic)
    : matrix_(matrix), arithmetic_(arithmetic) {
  if (is_float(matrix.input.type)) {
    std::vector<float> bias;
    for (const int64_t bits : weights.bias)
      bias.push_back(std::bit_cast<float>(static_cast<uint32_t>(bits)));
    std::vector<float> values;
    to_floats(bytes_in(weights.values), matrix.input.type, values);
    kernel_ = float_kernel(matrix, values, bias);
    return;
  }
  const auto is_large = [](int16_t weight) { return std::abs(weight) > kLargestKernelWeight; };
  const bool has_usual_stage = matrix.stage.rounding != Rounding::HalfAway &&
                               matrix.stage.clipping == OutputStage::Clipping::ByType &&
                               matrix.output.type != DType::I64;
  if (!matrix.multiplies() || !has_usual_stage || matrix.shares_accumulators() ||
      matrix.stage.has_narrow_sums ||
      (matrix.kind == Matrix::Kind::Product && std::ranges::any_of(weights.values, is_large))) {
    weights_ = std::move(weights);
    return;
  }
  const OutputRange range = output_range(matrix);
  kernel_ = kernels::IntegerConv(
      geometry(matrix),
      {matrix.input.type, range.type, matrix.input.zero_point, range.zero_point,
       static_cast<int32_t>(range.min), static_cast<int32_t>(range.max), matrix.stage.rounding,
       std::move(weights.bias), std::move(weights.scales)},
      weights.values);
}

void Convolver::run(ByteSpan input, Bytes& output, Workspace& space) const {
  if (!kernel_) {
    add_up(input, space.sums, space);
    scale(space.sums);
    scale_and_clamp(matrix_, {}, space.sums);
    return narrow(space.sums, output_range(matrix_).type, output);
  }
  if (is_float(matrix_.input.type)) return run_floats(*kernel_, matrix_, input, output, space);
  output.resize(matrix_.output.shape.elements() * byte_width(output_range(matrix_).type));
  kernel_->run(input.data(), output.data(), space.workers);
}

void Convolver::add_up(ByteSpan input, Numbers& results, Workspace& space) const {
  const Matrix& m = matrix_;
  const Extent in = upscaled_shape(m);
  const Extent& out = m.output.shape;
  const int64_t depth = m.sums_channels() ? in.channels : 1;
  const int64_t offset =
      arithmetic_.unsigned_inputs ? m.input.zero_point - lowest(m.input.type) : 0;
  Numbers& numbers = space.inputs;
  Numbers& window = space.window;
  widen(input, m.input.type, m.input.zero_point, numbers);
  window.resize(m.y.taps * m.x.taps * depth);
  results.clear();
  for (int64_t i = 0; i < out.elements(); ++i) {
    const int64_t channel = i % out.channels;
    const int64_t pixel = i / out.channels;
    for (int64_t tap = 0; tap < m.y.taps * m.x.taps && (channel == 0 || !m.sums_channels());
         ++tap) {
      const int64_t y =
          pixel / out.width * m.y.stride + tap / m.x.taps * m.y.dilation - m.y.pad_before;
      const int64_t x =
          pixel % out.width * m.x.stride + tap % m.x.taps * m.x.dilation - m.x.pad_before;
      if (y < 0 || y >= in.height || x < 0 || x >= in.width) {
        std::fill_n(&window[tap * depth], depth, 0);
      } else {
        std::copy_n(&numbers[(y * in.width + x) * in.channels + channel], depth,
                    &window[tap * depth]);
      }
    }
    const int16_t* filter = &weights_.values[channel * window.size()];
    // Narrow sums saturate on their way from the bias, which scale() adds again.
    const int64_t bias = weights_.bias[channel];
    results.push_back(m.stage.has_narrow_sums
                          ? narrow_sum(window, filter, bias, offset, arithmetic_) - bias
                          : std::inner_product(window.begin(), window.end(), filter, int64_t{0}));
  }
}

void Convolver::scale(Numbers& sums) const {
  for (size_t i = 0; i < sums.size(); ++i) {
    const size_t channel = i % weights_.bias.size();
    sums[i] =
        rescale(sums[i] + weights_.bias[channel], weights_.scales[channel], matrix_.stage.rounding);
  }
}

void multiply(const Matrix& product, ByteSpan input, ByteSpan factor, const Arithmetic& arithmetic,
              Bytes& output, Workspace& space) {
  const int64_t rows = product.factor.shape.height;
  const int64_t outputs = product.output.shape.channels;
  const DType type = product.input.type;
  Matrix one = product;
  one.input.shape.height = one.output.shape.height = product.output.shape.height / rows;
  output.clear();
  Bytes results;
  Numbers numbers;
  std::vector<float> reals;
  for (int64_t row = 0; row < rows; ++row) {
    const auto part = [&](ByteSpan all) {
      return all.subspan(all.size() / rows * row, all.size() / rows);
    };
    if (is_float(type)) {
      to_floats(part(factor), type, reals);
      run_floats(float_kernel(one, filters_of(product, reals.data()), {}), one, part(input),
                 results, space);
    } else {
      widen(part(factor), type, product.factor.zero_point, numbers);
      const std::vector<int16_t> centred(numbers.begin(), numbers.end());
      Convolver(one,
                {filters_of(product, centred.data()), std::vector<int64_t>(outputs),
                 std::vector<Scale>(outputs, product.stage.scale)},
                arithmetic)
          .run(part(input), results, space);
    }
    append_bytes(output, results);
  }
}

}  // namespace tg::sim
