// Windows and Fourier transforms. A transform is a product with a constant matrix.
#include <cmath>
#include <numbers>

#include "base/error.hpp"
#include "formats/onnx/operators.hpp"
#include "graph/ops/rules.hpp"

namespace tg::onnx {
namespace {

using namespace ops;

constexpr double kTurn = 2 * std::numbers::pi;

Results cosine_window(Builder& builder, const Call& call) {
  const int64_t size = call.whole_number(0, "size");
  const double period = static_cast<double>(size) - (call.flag("periodic", true) ? 0 : 1);
  return {builder.table({dtype_of(call.integer("output_datatype", 1)), {size}}, [&](int64_t i) {
    const double angle = kTurn * static_cast<double>(i) / period;
    if (call.type() == "BlackmanWindow")
      return 0.42 - 0.5 * std::cos(angle) + 0.08 * std::cos(2 * angle);
    const double mean = call.type() == "HannWindow" ? 0.5 : 25.0 / 46;
    return mean - (1 - mean) * std::cos(angle);
  })};
}

/// Transforms x [..., samples, 1 or 2], taken as `length` samples, into [..., bins, 2].
ValueId transform(Builder& builder, ValueId x, int64_t length, bool one_sided, bool inverse) {
  Shape shape = builder.shape(x);
  const int64_t parts = shape.back();
  expect_range("count of components", parts, 1, 2);
  expect_range("length", length, 1, kMaxAttribute);
  if (one_sided && inverse) unsupported("the one-sided inverse is not supported");
  shape.pop_back();
  const int64_t depth = shape.back() *= parts;
  const int64_t bins = one_sided ? length / 2 + 1 : length;
  const ValueId matrix = builder.table({builder.dtype(x), {2 * bins, depth}}, [&](int64_t i) {
    const int64_t row = i / depth;
    const int64_t sample = i % depth / parts;
    if (sample >= length) return 0.0;
    const double turns =
        static_cast<double>(row / 2 * sample % length) / static_cast<double>(length);
    // An imaginary input is a quarter turn ahead, and the imaginary output looks one behind.
    const double quarters = static_cast<double>(i % depth % parts - row % 2) / 4;
    return std::cos(kTurn * ((inverse ? turns : -turns) + quarters)) /
           static_cast<double>(inverse ? length : 1);
  });
  const ValueId y =
      product(builder, builder.reshape(x, {span_count(shape, 0, std::ssize(shape) - 1), depth}),
              matrix, /*b_is_transposed=*/true);
  shape.back() = bins;
  shape.push_back(2);
  return builder.reshape(y, shape);
}

Results dft(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const int rank = builder.rank(x);
  const int64_t axis =
      normal_axis(call.has_input(2) ? call.whole_number(2, "axis")
                                    : call.integer("axis", call.opset() < 20 ? 1 : -2),
                  rank);
  expect_range("axis", axis, 0, rank - 2);
  const int64_t length =
      call.has_input(1) ? call.whole_number(1, "length") : builder.shape(x)[axis];
  const ValueId y = transform(builder, builder.move_axis(x, axis, rank - 2), length,
                              call.flag("onesided"), call.flag("inverse"));
  return {builder.move_axis(y, rank - 2, axis)};
}

Results stft(Builder& builder, const Call& call) {
  ValueId signal = call.input(0);
  if (builder.rank(signal) == 2) signal = builder.unsqueeze(signal, 2);
  expect_rank("signal", builder.type(signal), 3);
  const Shape shape = builder.shape(signal);
  const int64_t step = call.whole_number(1, "frame step");
  const int64_t length = call.has_input(3) ? call.whole_number(3, "frame length")
                                           : builder.type(call.input(2)).elements();
  expect_range("frame step", step, 1, kMaxAttribute);
  expect_range("frame length", length, 1, shape[1]);
  const int64_t count = (shape[1] - length) / step + 1;
  ValueId frames = builder.pick(signal, 1, count * length,
                                [&](int64_t i) { return i / length * step + i % length; });
  frames = builder.reshape(frames, {shape[0], count, length, shape[2]});
  if (call.has_input(2))
    frames = builder.binary(Binary::Kind::Mul, frames, builder.reshape(call.input(2), {length, 1}));
  return {transform(builder, frames, length, call.flag("onesided", true), /*inverse=*/false)};
}

constexpr Operator kSignalOperators[] = {
    {"HannWindow", cosine_window, 1, "output_datatype periodic"},
    {"HammingWindow", cosine_window, 1, "output_datatype periodic"},
    {"BlackmanWindow", cosine_window, 1, "output_datatype periodic"},
    {"DFT", dft, 3, "axis inverse onesided"},
    {"STFT", stft, 4, "onesided"},
};

}  // namespace

std::span<const Operator> signal_operators() { return kSignalOperators; }

}  // namespace tg::onnx
