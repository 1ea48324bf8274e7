#include "graph/ops/resize.hpp"

#include <algorithm>
#include <cmath>

#include "base/fixed_point.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

using Grid = Resize::Grid;

constexpr const char* kResizeModes[] = {"nearest", "linear"};
constexpr const char* kGrids[] = {"asymmetric", "half_pixel", "align_corners"};

/// Positions of int8 and int16 interpolation are in these parts of a pixel.
constexpr int64_t kParts = 1024;

/// The step between output pixels is first / second input pixels.
std::pair<int64_t, int64_t> step_ratio(Grid grid, int64_t input, int64_t output) {
  const int64_t less = grid == Grid::AlignCorners && output > 1 ? 1 : 0;
  return {input - less, output - less};
}

/// The centre of output pixel `index`; under HalfPixel, input pixel i is centred on i + 0.5.
float source_centre(Grid grid, int64_t index, int64_t input, int64_t output) {
  const auto [from, to] = step_ratio(grid, input, output);
  const float step = static_cast<float>(from) / static_cast<float>(to);
  return (static_cast<float>(index) + (grid == Grid::HalfPixel ? 0.5F : 0)) * step;
}

/// The weights on each axis add up to `one`.
template <class T>
WorkVector<T> blend(const WorkVector<T>& x, const Shape& in, const WorkVector<Neighbours<T>>& rows,
                    const WorkVector<Neighbours<T>>& columns, T one) {
  WorkVector<T> result(in[0] * rows.size() * columns.size() * in[3]);
  T* next = result.data();
  for (int64_t image = 0; image < in[0]; ++image) {
    const auto pixel = [&](int64_t row, int64_t column) {
      return x.data() + ((image * in[1] + row) * in[2] + column) * in[3];
    };
    for (const auto [top, bottom, down] : rows) {
      for (const auto [left, right, across] : columns) {
        const T *a = pixel(top, left), *b = pixel(bottom, left);
        const T *c = pixel(top, right), *d = pixel(bottom, right);
        for (int64_t i = 0; i < in[3]; ++i) {
          *next++ = a[i] * (one - down) * (one - across) + b[i] * down * (one - across) +
                    c[i] * (one - down) * across + d[i] * down * across;
        }
      }
    }
  }
  return result;
}

}  // namespace

WorkVector<int64_t> nearest_offsets(Grid grid, int64_t input, int64_t output, int64_t stride) {
  WorkVector<int64_t> offsets(output);
  for (int64_t i = 0; i < output; ++i) {
    const float at = source_centre(grid, i, input, output);
    const auto index = static_cast<int64_t>(grid == Grid::AlignCorners ? std::round(at) : at);
    offsets[i] = std::min(index, input - 1) * stride;
  }
  return offsets;
}

WorkVector<Neighbours<float>> real_neighbours(Grid grid, int64_t input, int64_t output) {
  WorkVector<Neighbours<float>> all;
  for (int64_t i = 0; i < output; ++i) {
    const float at = source_centre(grid, i, input, output) - (grid == Grid::HalfPixel ? 0.5F : 0);
    const int64_t low = std::clamp<int64_t>(static_cast<int64_t>(at), 0, input - 1);
    const int64_t high = std::clamp<int64_t>(static_cast<int64_t>(std::ceil(at)), 0, input - 1);
    all.push_back({low, high, at - static_cast<float>(low)});
  }
  return all;
}

WorkVector<Neighbours<int64_t>> integer_neighbours(Grid grid, int64_t input, int64_t output) {
  const auto [from, to] = step_ratio(grid, input, output);
  const int64_t step = divide_half_away(kParts * from, to);
  WorkVector<Neighbours<int64_t>> all;
  for (int64_t i = 0; i < output; ++i) {
    const int64_t unbounded = i * step + (grid == Grid::HalfPixel ? step / 2 - kParts / 2 : 0);
    const int64_t at = std::clamp<int64_t>(unbounded, 0, (input - 1) * kParts);
    all.push_back({at / kParts, (at + kParts - 1) / kParts, at % kParts});
  }
  return all;
}

void Resize::fields(FieldVisitor& visitor) {
  visitor.field("mode", mode, kResizeModes);
  visitor.field("grid", grid, kGrids);
  visitor.field("height", height);
  visitor.field("width", width);
}

std::vector<TensorType> Resize::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  expect_rank("input", inputs[0], 4);
  expect_range("height", height, 1, kMaxAttribute);
  expect_range("width", width, 1, kMaxAttribute);
  const Shape& in = inputs[0].shape;
  if (in[1] == 0 || in[2] == 0) bad_input("its input {} has no pixels", describe(inputs[0]));
  return one_output(inputs[0], {in[0], height, width, in[3]});
}

std::optional<std::string> Resize::obstacle(Types inputs, Types outputs) const {
  const DType dtype = inputs[0].dtype;
  if (mode == Mode::Linear && dtype != DType::F32 && byte_width(dtype) > 2) {
    return obstacle_unless(false, inputs, outputs);
  }
  return copy_obstacle(inputs, outputs);
}

void Resize::evaluate(Tensors inputs, Tensors outputs) const {
  const Tensor& x = inputs[0];
  const Shape& in = x.type.shape;
  if (mode == Mode::Nearest) {
    const int64_t strides[] = {stride_of(in, 0), stride_of(in, 1), in[3]};
    return take(
        x,
        {progression(in[0], 0, strides[0]), nearest_offsets(grid, in[1], height, strides[1]),
         nearest_offsets(grid, in[2], width, strides[2]), progression(in[3], 0, 1)},
        outputs[0]);
  }
  if (!is_float(x.type.dtype) && x.type.dtype != DType::U8) {
    WorkVector<int64_t> values = blend(ints(x), in, integer_neighbours(grid, in[1], height),
                                       integer_neighbours(grid, in[2], width), kParts);
    for (int64_t& value : values) value = divide_half_away(value, kParts * kParts);
    return outputs[0].set_ints(values);
  }
  // TFLite blends uint8 in floats, too.
  const bool is_bytes = x.type.dtype == DType::U8;
  const WorkVector<float> values =
      blend(is_bytes ? WorkVector<float>(x.bytes().begin(), x.bytes().end()) : reals(x), in,
            real_neighbours(grid, in[1], height), real_neighbours(grid, in[2], width), 1.0F);
  if (!is_bytes) return store_reals(values, outputs[0]);
  std::transform(values.begin(), values.end(), outputs[0].storage->begin(), [](float value) {
    return static_cast<uint8_t>(limit(value + 0.5F, 0.0F, 255.0F));
  });
}

}  // namespace tg::ops
