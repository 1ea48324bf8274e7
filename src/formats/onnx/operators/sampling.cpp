// Sampling at computed places: GridSample and AffineGrid.
#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/operators.hpp"
#include "graph/ops/rules.hpp"

namespace tg::onnx {
namespace {

using namespace ops;
using enum Binary::Kind;
using enum Unary::Kind;

/// For each sampled place, an element along one axis and its share of the result.
struct Tap {
  ValueId index;
  ValueId weight;
};

/// Turns the coordinates of GridSample along one axis into taps.
class AxisSampler {
 public:
  AxisSampler(Builder& builder, const Call& call, int64_t extent)
      : builder_(builder),
        last_(static_cast<double>(extent - 1)),
        margin_(call.flag("align_corners") ? 0 : 0.5),
        mode_(call.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})),
        padding_(call.choice("padding_mode", {"zeros", "border", "reflection"})) {}

  /// `coordinates` are -1 and 1 at the input's edges.
  std::vector<Tap> taps(ValueId coordinates) const {
    const ValueId at = builder_.plus(builder_.times(coordinates, last_ / 2 + margin_), last_ / 2);
    if (mode_ == "nearest") return {tap(builder_.unary(Round, at), builder_.scalar(1, at))};
    const ValueId whole = builder_.unary(Floor, at);
    const ValueId part = builder_.binary(Sub, at, whole);
    const ValueId rest = builder_.binary(Sub, builder_.scalar(1, at), part);
    if (mode_.ends_with("linear")) return {tap(whole, rest), tap(builder_.plus(whole, 1), part)};
    // Keys' cubic with a = -0.75, within one element of the place and beyond that.
    const auto inner = [&](ValueId x) { return polynomial(x, {1.25, -2.25, 0, 1}); };
    const auto outer = [&](ValueId x) { return polynomial(x, {-0.75, 1.5, -0.75, 0}); };
    return {tap(builder_.plus(whole, -1), outer(part)), tap(whole, inner(part)),
            tap(builder_.plus(whole, 1), inner(rest)), tap(builder_.plus(whole, 2), outer(rest))};
  }

 private:
  /// The highest power comes first.
  ValueId polynomial(ValueId x, const std::vector<double>& coefficients) const {
    ValueId sum = builder_.scalar(coefficients[0], x);
    for (const double next : std::span(coefficients).subspan(1))
      sum = builder_.plus(builder_.binary(Mul, x, sum), next);
    return sum;
  }

  Tap tap(ValueId place, ValueId weight) const {
    const double span = last_ + 2 * margin_;
    if (padding_ == "reflection" && span > 0) {
      const ValueId phase =
          builder_.binary(Mod, builder_.plus(place, margin_), builder_.scalar(2 * span, place));
      place = builder_.plus(builder_.unary(Neg, builder_.unary(Abs, builder_.plus(phase, -span))),
                            span - margin_);
    }
    const ValueId inside = builder_.clamp(place, {0, static_cast<float>(last_)});
    if (padding_ == "zeros") {
      const ValueId is_inside = builder_.compare(Compare::Kind::Equal, inside, place);
      weight = builder_.select(is_inside, weight, builder_.scalar(0, weight));
    }
    return {builder_.cast(inside, DType::I64), weight};
  }

  Builder& builder_;
  double last_;
  double margin_;
  std::string_view mode_;
  std::string_view padding_;
};

Results grid_sample(Builder& builder, const Call& call) {
  const Shape shape = builder.shape(call.input(0));
  Shape places = builder.shape(call.input(1));
  const int64_t axes = std::ssize(shape) - 2;
  if (axes < 1 || places.size() != shape.size() || places.back() != axes || places[0] != shape[0]) {
    bad_input("its grid {} does not fit input {}", list_text(places), list_text(shape));
  }
  if (axes > 3 || !is_float(builder.dtype(call.input(0))))
    unsupported("we sample only floats, along up to 3 axes");
  const ValueId grid = builder.cast(
      call.input(1), builder.dtype(call.input(0)) == DType::F64 ? DType::F64 : DType::F32);
  // Indices count the pixels of all images.
  std::vector<Tap> corners{{builder.iota(shape[0], axes), builder.scalar(1, grid)}};
  for (int64_t axis = 0; axis < axes; ++axis) {
    const std::vector<Tap> taps = AxisSampler(builder, call, shape[axis + 2])
                                      .taps(builder.at(grid, axes + 1, axes - 1 - axis));
    for (const Tap& corner : std::exchange(corners, {})) {
      const ValueId base = builder.times(corner.index, static_cast<double>(shape[axis + 2]));
      for (const Tap& tap : taps)
        corners.push_back(
            {builder.binary(Add, tap.index, base), builder.binary(Mul, tap.weight, corner.weight)});
    }
  }
  ValueId pixels = builder.cast(builder.move_axis(call.input(0), 1, axes + 1), builder.dtype(grid));
  pixels = builder.reshape(pixels, {shape[0] * span_count(shape, 2), shape[1]});
  std::optional<ValueId> sum;
  for (const Tap& corner : corners) {
    const ValueId weight = builder.unsqueeze(corner.weight, builder.rank(corner.weight));
    const ValueId term = builder.binary(Mul, builder.gather(pixels, 0, corner.index), weight);
    sum = sum ? builder.binary(Add, *sum, term) : term;
  }
  return {builder.cast(builder.move_axis(*sum, axes + 1, 1), builder.dtype(call.input(0)))};
}

Results affine_grid(Builder& builder, const Call& call) {
  const Shape size = call.constant_ints(1, "size");
  expect_range("rank", std::ssize(size), 4, 5);
  const Shape space(size.begin() + 2, size.end());
  const int64_t axes = std::ssize(space);
  const int64_t count = element_count(space);
  const Shape strides = strides_of(space);
  const bool aligned = call.flag("align_corners");
  // Rows of x, y, perhaps z, and 1.
  const ValueId places =
      builder.table({builder.dtype(call.input(0)), {count, axes + 1}}, [&](int64_t i) {
        const int64_t axis = axes - 1 - i % (axes + 1);
        if (axis < 0) return 1.0;
        const auto at = static_cast<double>(i / (axes + 1) / strides[axis] % space[axis]);
        const auto extent = static_cast<double>(space[axis]);
        return aligned ? 2 * at / std::max(extent - 1, 1.0) - 1 : (2 * at + 1) / extent - 1;
      });
  Shape shape = size;
  shape.erase(shape.begin() + 1);
  shape.push_back(axes);
  return {builder.reshape(product(builder, places, builder.transpose(call.input(0), {0, 2, 1})),
                          shape)};
}

constexpr Operator kSamplingOperators[] = {
    {"GridSample", grid_sample, 2, "align_corners mode padding_mode"},
    {"AffineGrid", affine_grid, 2, "align_corners"},
};

}  // namespace

std::span<const Operator> sampling_operators() { return kSamplingOperators; }

}  // namespace tg::onnx
