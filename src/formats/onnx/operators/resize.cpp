// Resize, and its forerunner Upsample.
#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/operators.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/rules.hpp"

namespace tg::onnx {
namespace {

using namespace ops;
using Grid = Resize::Grid;

constexpr int64_t kMaxResizedExtent = 1 << 20;

struct ResizedAxis {
  int64_t input;
  int64_t output;
  float scale;  ///< Coordinates follow this, and not output / input, where the two differ.
  /// The region of tf_crop_and_resize, as fractions of the input.
  float begin = 0;
  float end = 1;

  bool changes() const { return output != input || scale != 1 || begin != 0 || end != 1; }
};

/// The node's scales, or nothing if it gives sizes.
std::vector<float> read_scales(const Call& call) {
  if (call.has("scales")) return call.reals("scales");
  const size_t index = call.opset() < 11 ? 1 : 2;
  return call.has_input(index) ? call.constant(index, "scales").reals() : std::vector<float>();
}

std::string_view coordinate_mode(const Call& call) {
  if (call.opset() < 11) return "asymmetric";
  return call.choice("coordinate_transformation_mode",
                     {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric",
                      "align_corners", "tf_half_pixel_for_nn", "tf_crop_and_resize"});
}

bool crops(const Call& call) { return coordinate_mode(call) == "tf_crop_and_resize"; }

/// Gives all `named` axes the least or the greatest of their scales, if the node asks for that.
void keep_aspect_ratio(const Call& call, const Shape& named, std::vector<ResizedAxis>& axes) {
  const std::string_view policy =
      call.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy == "stretch" || named.empty()) return;
  float scale = axes[named[0]].scale;
  for (const int64_t i : named)
    scale =
        policy == "not_larger" ? std::min(scale, axes[i].scale) : std::max(scale, axes[i].scale);
  for (const int64_t i : named) {
    axes[i].scale = scale;
    axes[i].output = std::llround(scale * static_cast<float>(axes[i].input));
    expect_range("size", axes[i].output, 1, kMaxResizedExtent);
  }
}

void read_region(const Call& call, const Shape& named, std::vector<ResizedAxis>& axes) {
  const std::vector<float> region = call.constant(1, "region").reals();
  const auto is_sane = [](float edge) { return std::abs(edge) <= kMaxResizedExtent; };
  if (region.size() != 2 * named.size() || !std::all_of(region.begin(), region.end(), is_sane))
    bad_input("its region does not fit its axes");
  for (size_t i = 0; i < named.size(); ++i) {
    axes[named[i]].begin = region[i];
    axes[named[i]].end = region[named.size() + i];
  }
}

std::vector<ResizedAxis> read_axes(const Call& call, const Shape& shape) {
  const int64_t rank = std::ssize(shape);
  const Shape named =
      call.has("axes") ? normal_axes(call.integers("axes"), rank) : axes_from(0, rank);
  const std::vector<float> scales = read_scales(call);
  const Shape sizes = scales.empty() ? call.constant_ints(3, "sizes") : Shape();
  if (scales.size() + sizes.size() != named.size()) {
    bad_input("its scales or sizes do not fit {}", list_text(shape));
  }
  if (element_count(shape) == 0) unsupported("it resizes an empty tensor");
  std::vector<ResizedAxis> axes;
  for (const int64_t extent : shape) axes.push_back({extent, extent, 1});
  for (size_t i = 0; i < named.size(); ++i) {
    ResizedAxis& axis = axes[named[i]];
    const auto input = static_cast<float>(axis.input);
    const float output = sizes.empty() ? input * scales[i] : static_cast<float>(sizes[i]);
    if (!(output >= 1 && output <= kMaxResizedExtent)) {
      bad_input("it resizes an axis to {}, expected 1 to {}", output, kMaxResizedExtent);
    }
    axis.output = static_cast<int64_t>(output);
    axis.scale = sizes.empty() ? scales[i] : output / input;
  }
  if (!sizes.empty()) keep_aspect_ratio(call, named, axes);
  if (crops(call) && sizes.empty())
    unsupported("runtimes disagree on the size of a crop that has scales; give sizes");
  if (crops(call)) read_region(call, named, axes);
  return axes;
}

/// Where output element `index` lies in the input.
float coordinate(std::string_view mode, const ResizedAxis& axis, int64_t index) {
  const auto at = static_cast<float>(index);
  if (mode == "asymmetric") return at / axis.scale;
  if (mode == "tf_half_pixel_for_nn") return (at + 0.5F) / axis.scale;
  const auto last = static_cast<float>(axis.input - 1);
  if (mode == "tf_crop_and_resize") {
    if (axis.output == 1) return (axis.begin + axis.end) * last / 2;
    return axis.begin * last +
           at * (axis.end - axis.begin) * last / static_cast<float>(axis.output - 1);
  }
  if (mode == "half_pixel_symmetric") {
    const float lost =
        static_cast<float>(axis.input) - static_cast<float>(axis.output) / axis.scale;
    return lost / 2 + (at + 0.5F) / axis.scale - 0.5F;
  }
  if (mode != "half_pixel" && axis.output == 1) return 0;
  if (mode != "align_corners") return (at + 0.5F) / axis.scale - 0.5F;
  return at * last / static_cast<float>(axis.output - 1);
}

/// The input element that each output element copies.
std::vector<int64_t> nearest_sources(const Call& call, const ResizedAxis& axis) {
  if (!axis.changes()) return axes_from(0, axis.input);
  const std::string_view mode = coordinate_mode(call);
  const std::string_view rounding =
      call.opset() < 11 ? (axis.scale < 1 ? "ceil" : "floor")
                        : call.choice("nearest_mode",
                                      {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"});
  std::vector<int64_t> sources;
  for (int64_t index = 0; index < axis.output; ++index) {
    const float at = coordinate(mode, axis, index);
    const float whole = rounding == "floor"               ? std::floor(at)
                        : rounding == "ceil"              ? std::ceil(at)
                        : rounding == "round_prefer_ceil" ? std::floor(at + 0.5F)
                                                          : std::ceil(at - 0.5F);
    sources.push_back(std::clamp<int64_t>(static_cast<int64_t>(whole), 0, axis.input - 1));
  }
  return sources;
}

/// The source of each element under our own Resize, found by resizing a row of indices.
std::vector<int64_t> nearest_sources(Grid grid, const ResizedAxis& axis) {
  Resize op;
  op.grid = grid;
  op.width = axis.output;
  const Tensor row =
      Tensor::from_ints({DType::I32, {1, 1, axis.input, 1}}, axes_from(0, axis.input));
  const Tensor resized = Tensor::zeros({DType::I32, {1, 1, axis.output, 1}});
  op.evaluate({&row, 1}, {&resized, 1});
  return resized.ints();
}

/// The axes that our Resize would see as rows and columns.
struct Plane {
  ResizedAxis rows;
  ResizedAxis columns;
  bool is_channels_last = false;
};

std::optional<Plane> find_plane(const std::vector<ResizedAxis>& axes) {
  if ((axes.size() != 3 && axes.size() != 4) || axes[0].changes()) return std::nullopt;
  if (!axes[1].changes())
    return Plane{axes.size() == 4 ? axes[2] : ResizedAxis{1, 1, 1}, axes.back()};
  if (axes.size() == 4 && !axes[3].changes()) return Plane{axes[1], axes[2], true};
  return std::nullopt;
}

ValueId resize_plane(Builder& builder, ValueId x, const Plane& plane, Resize::Mode mode,
                     Grid grid) {
  Resize op;
  op.mode = mode;
  op.grid = grid;
  op.height = plane.rows.output;
  op.width = plane.columns.output;
  if (plane.is_channels_last) return builder.add(op, {x});
  const ValueId resized = builder.add(op, {to_channels_last(builder, x)});
  return to_channels_first(builder, resized, builder.rank(x));
}

/// Our Resize where one of its grids picks the same elements, else a Gather along each axis.
ValueId nearest(Builder& builder, const Call& call, const std::vector<ResizedAxis>& axes) {
  ValueId x = call.input(0);
  if (const std::optional<Plane> plane = find_plane(axes)) {
    for (const Grid grid : {Grid::Asymmetric, Grid::HalfPixel, Grid::AlignCorners}) {
      const auto agrees = [&](const ResizedAxis& axis) {
        return axis.input <= kMaxResizedExtent &&
               nearest_sources(call, axis) == nearest_sources(grid, axis);
      };
      if (agrees(plane->rows) && agrees(plane->columns)) {
        return resize_plane(builder, x, *plane, Resize::Mode::Nearest, grid);
      }
    }
  }
  for (int64_t i = 0; i < std::ssize(axes); ++i) {
    if (!axes[i].changes()) continue;
    const std::vector<int64_t> sources = nearest_sources(call, axes[i]);
    x = builder.pick(x, i, axes[i].output, [&](int64_t index) { return sources[index]; });
  }
  return x;
}

/// The grid on which our own linear Resize gives the node's result, if there is one.
std::optional<Grid> linear_grid(const Call& call, const Plane& plane) {
  const std::string_view mode = coordinate_mode(call);
  for (const ResizedAxis& axis : {plane.rows, plane.columns}) {
    if (axis.scale != static_cast<float>(axis.output) / static_cast<float>(axis.input) ||
        (axis.scale < 1 && call.flag("antialias")) ||
        (mode == "pytorch_half_pixel" && axis.output == 1 && axis.input > 1)) {
      return std::nullopt;
    }
  }
  if (mode.starts_with("tf_")) return std::nullopt;
  return mode == "asymmetric"      ? Grid::Asymmetric
         : mode == "align_corners" ? Grid::AlignCorners
                                   : Grid::HalfPixel;
}

/// Keys' cubic convolution kernel.
double cubic_weight(double distance, double a) {
  if (distance <= 1) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return distance < 2 ? a * (distance - 1) * (distance - 2) * (distance - 2) : 0;
}

/// Along one axis, each output element is a weighted sum of gathered neighbours.
ValueId tg_interpolate(Builder& builder, const Call& call, ValueId x, int64_t index,
                       const ResizedAxis& axis, bool cubic) {
  const double narrowing = call.flag("antialias") ? std::min(axis.scale, 1.0F) : 1;
  const auto reach = static_cast<int64_t>(std::ceil((cubic ? 2 : 1) / narrowing));
  const int64_t taps = 2 * reach;
  builder.reserve({DType::F64, {2, axis.output, taps}});
  const std::string_view mode = coordinate_mode(call);
  const double a = call.real("cubic_coeff_a", -0.75F);
  const bool excludes_outside = call.flag("exclude_outside");
  std::vector<int64_t> sources;
  std::vector<double> weights;
  for (int64_t i = 0; i < axis.output; ++i) {
    const double at = coordinate(mode, axis, i);
    const int64_t first = static_cast<int64_t>(std::floor(at)) + 1 - reach;
    double total = 0;
    for (int64_t source = first; source < first + taps; ++source) {
      const double distance = std::abs(static_cast<double>(source) - at) * narrowing;
      sources.push_back(std::clamp<int64_t>(source, 0, axis.input - 1));
      const double weight = cubic ? cubic_weight(distance, a) : std::max(1 - distance, 0.0);
      total += weights.emplace_back(excludes_outside && sources.back() != source ? 0 : weight);
    }
    for (double& weight : std::span(weights).last(taps)) weight /= total;
  }
  Shape shape = builder.shape(x);
  x = builder.pick(x, index, axis.output * taps, [&](int64_t i) { return sources[i]; });
  x = builder.reshape(
      x, {span_count(shape, 0, index), axis.output, taps, span_count(shape, index + 1)});
  x = builder.binary(Binary::Kind::Mul, x,
                     builder.table({builder.dtype(x), {axis.output, taps, 1}},
                                   [&](int64_t i) { return weights[i]; }));
  shape[index] = axis.output;
  return builder.reshape(builder.reduce(Reduce::Kind::Sum, x, {2}, /*keep_axes=*/false), shape);
}

ValueId smooth(Builder& builder, const Call& call, const std::vector<ResizedAxis>& axes,
               bool cubic) {
  ValueId x = call.input(0);
  const DType dtype = builder.dtype(x);
  if (dtype == DType::Bool) bad_input("it interpolates {}", describe(builder.type(x)));
  const bool is_wide = !is_float(dtype) && byte_width(dtype) >= 4;
  const std::optional<Plane> plane = cubic || is_wide ? std::nullopt : find_plane(axes);
  const std::optional<Grid> grid = plane ? linear_grid(call, *plane) : std::nullopt;
  if (grid && byte_width(dtype) == 1) {
    // As quantised numbers, which an NPU can take.
    x = builder.cast(x, dtype, Quantisation::per_tensor(1, 0));
    return builder.cast(resize_plane(builder, x, *plane, Resize::Mode::Linear, *grid), dtype);
  }
  if (!is_float(dtype)) x = builder.cast(x, is_wide ? DType::F64 : DType::F32);
  if (grid) x = resize_plane(builder, x, *plane, Resize::Mode::Linear, *grid);
  for (int64_t i = 0; !grid && i < std::ssize(axes); ++i) {
    if (axes[i].changes()) x = tg_interpolate(builder, call, x, i, axes[i], cubic);
  }
  if (is_float(dtype)) return x;
  // A cubic overshoots, and the runtimes of written files would wrap around.
  if (!is_wide)
    x = builder.clamp(x, {static_cast<float>(lowest(dtype)), static_cast<float>(highest(dtype))});
  return builder.cast(builder.unary(Unary::Kind::Round, x), dtype);
}

/// Fills what a crop takes from beyond the input.
ValueId extrapolate(Builder& builder, const Call& call, ValueId y,
                    const std::vector<ResizedAxis>& axes) {
  for (size_t i = 0; i < axes.size(); ++i) {
    if (!axes[i].changes()) continue;
    Shape shape(axes.size() - i, 1);
    shape[0] = axes[i].output;
    const ValueId is_inside = builder.table({DType::Bool, shape}, [&](int64_t index) {
      const float at = coordinate("tf_crop_and_resize", axes[i], index);
      return at >= 0 && at <= static_cast<float>(axes[i].input - 1);
    });
    y = builder.select(is_inside, y, builder.scalar(call.real("extrapolation_value", 0), y));
  }
  return y;
}

Results resize(Builder& builder, const Call& call) {
  const std::string_view mode = call.choice("mode", {"nearest", "linear", "bilinear", "cubic"});
  const std::vector<ResizedAxis> axes = read_axes(call, builder.shape(call.input(0)));
  for (const ResizedAxis& axis : axes) builder.import().spend((axis.input + axis.output) >> 7);
  const ValueId y = mode == "nearest" ? nearest(builder, call, axes)
                                      : smooth(builder, call, axes, mode == "cubic");
  return {crops(call) ? extrapolate(builder, call, y, axes) : y};
}

constexpr Operator kResizeOperators[] = {
    {"Resize", resize, 4,
     "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
     "extrapolation_value keep_aspect_ratio_policy mode nearest_mode"},
    {"Upsample", resize, 2, "mode scales"},
};

}  // namespace

std::span<const Operator> resize_operators() { return kResizeOperators; }

}  // namespace tg::onnx
