// RFFT2D, as products with the matrices of the transform, and what makes its result real.

#include <algorithm>
#include <cmath>
#include <numbers>

#include "formats/tflite/import/importer.hpp"
#include "formats/tflite/import/survey.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/unary.hpp"

namespace tg::tflite {
namespace {

using enum ops::Binary::Kind;

constexpr int64_t kLongestTransform = 4096;

struct Complex {
  ValueId real;
  ValueId imaginary;
};

/// The matrix [bins, samples] of a transform of `length`.
Complex transform_matrix(Importer& in, int64_t bins, int64_t samples, int64_t length) {
  const auto wave = [&](double turns_ahead) {
    in.reserve({DType::F32, {bins, samples}});
    std::vector<float> period(length);
    for (int64_t i = 0; i < length; ++i) {
      const double turns = static_cast<double>(i) / static_cast<double>(length) + turns_ahead;
      period[i] = static_cast<float>(std::cos(2 * std::numbers::pi * turns));
    }
    std::vector<float> matrix(bins * samples);
    for (int64_t i = 0; i < std::ssize(matrix); ++i)
      matrix[i] = period[i / samples * (i % samples) % length];
    return in.constant(Tensor::from_floats({bins, samples}, matrix));
  };
  return {wave(0), wave(0.25)};
}

/// Longer inputs are cut to the lengths, and shorter ones count as padded with zeros.
void real_transform(Importer& in) {
  const TensorType type = in.input_type(0);
  ops::expect_range("rank", type.rank(), 2, kMaxRank);
  if (type.dtype != DType::F32 || type.elements() == 0) unsupported("it takes only float32");
  const Shape lengths = in.ints(1, 2);
  if (std::ranges::max(lengths) > kLongestTransform)
    unsupported("a transform may have a length of {}", kLongestTransform);
  const int last = type.rank() - 1;
  ValueId x = in.input(0);
  for (const int axis : {last - 1, last}) {
    const int64_t length = lengths[axis - last + 1];
    ops::expect_range("length", length, 1, kLongestTransform);
    if (type.shape[axis] > length) x = in.slice(x, axis, 0, length);
  }
  const Shape shape = in.type(x).shape;
  const auto product = [&](ValueId rows, ValueId matrix) {
    return in.add(ops::FullyConnected{}, {rows, matrix});
  };
  const Complex across = transform_matrix(in, lengths[1] / 2 + 1, shape[last], lengths[1]);
  Complex y{product(x, across.real), product(x, across.imaginary)};
  if (lengths[0] > 1) {
    auto swap = ops::progression<Shape>(type.rank(), 0, 1);
    std::swap(swap[last - 1], swap[last]);
    const Complex z{in.transpose(y.real, swap), in.transpose(y.imaginary, swap)};
    const Complex down = transform_matrix(in, lengths[0], shape[last - 1], lengths[0]);
    const auto part = [&](ops::Binary::Kind kind, ValueId for_real, ValueId for_imaginary) {
      const ValueId first = product(z.real, for_real);
      return in.transpose(in.binary(kind, first, product(z.imaginary, for_imaginary)), swap);
    };
    y = {part(Sub, down.real, down.imaginary), part(Add, down.imaginary, down.real)};
  }
  for (const ValueId part : {y.real, y.imaginary}) in.finish_copy(part, in.type(part).shape);
}

}  // namespace

bool import_spectrum(Importer& in) {
  if (in.code() == Code::RFFT2D) {
    real_transform(in);
  } else if (in.code() == Code::COMPLEX_ABS) {
    const ValueId first = in.binary(Mul, in.input(0), in.input(0));
    in.finish(of_kind<ops::Unary>(ops::Unary::Kind::Sqrt),
              {in.binary(Add, first, in.binary(Mul, in.input(1), in.input(1)))});
  } else if (ends_complex(in.code())) {
    in.finish_copy(in.input(in.code() == Code::REAL ? 0 : 1), in.input_type(0).shape);
  } else {
    return false;
  }
  return true;
}

}  // namespace tg::tflite
