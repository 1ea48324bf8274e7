#include "compiler/schedule/forms.hpp"

#include <algorithm>
#include <bit>

#include "compiler/workload.hpp"

namespace tg::compiler {
namespace {

constexpr int64_t kLongestAxis = 1 << 16;

bool is_plain(const FeatureMap& map) {
  return map.order == Order::Hwc && map.layout == Layout::Linear &&
         map.left_width >= map.shape.width && map.left_top_height >= map.shape.height &&
         map.stride_x > 0 && map.stride_y != 0;
}

bool has_no_window(const Instruction& kernel) {
  const auto* matrix = kernel.as<Matrix>();
  return !matrix || (matrix->y == KernelAxis{} && matrix->x == KernelAxis{});
}

bool joins_rows(const FeatureMap& map) {
  return map.shape.height == 1 || map.stride_y == map.shape.width * map.stride_x;
}

bool joins_pixels(const FeatureMap& map) {
  return map.stride_x == map.shape.channels * byte_width(map.type);
}

void reshape(FeatureMap& map, const Extent& shape, int64_t stride_y, int64_t stride_x) {
  map.shape = shape;
  map.left_width = shape.width;
  map.left_top_height = map.right_top_height = shape.height;
  map.stride_x = shape.width > 1 ? stride_x : shape.channels * byte_width(map.type);
  map.stride_y = shape.height > 1 ? stride_y : shape.width * map.stride_x;
}

/// `kernel` after `change` to each map that is not one element, unless one refuses.
template <class Change>
void add_form(std::vector<Instruction>& forms, Instruction kernel, const Change& change) {
  const Extent whole = kernel.kernel()->output.shape;
  for (FeatureMap* map : maps_of(kernel)) {
    if (map->shape.elements() > 1 && (!is_plain(*map) || !change(*map))) return;
  }
  const Extent& shape = kernel.kernel()->output.shape;
  if (shape != whole && std::max({shape.height, shape.width, shape.channels}) <= kLongestAxis)
    forms.push_back(std::move(kernel));
}

/// Adds a form that has the same pixels in rows of another length.
void add_with_width(std::vector<Instruction>& forms, const Instruction& kernel, int64_t width) {
  const int64_t pixels = kernel.kernel()->output.shape.pixels();
  if (pixels % width != 0) return;
  add_form(forms, kernel, [&](FeatureMap& map) {
    if (map.shape.pixels() == 1) return true;
    if (map.shape.pixels() != pixels || !joins_rows(map)) return false;
    reshape(map, {pixels / width, width, map.shape.channels}, width * map.stride_x, map.stride_x);
    return true;
  });
}

/// Adds a form that has the same elements in pixels of `channels`, and in one row where
/// `as_one_row`.
void add_with_channels(std::vector<Instruction>& forms, const Instruction& kernel, int64_t channels,
                       bool as_one_row) {
  const Extent whole = kernel.kernel()->output.shape;
  const int64_t height = as_one_row ? 1 : whole.height;
  if (whole.elements() / height % channels != 0) return;
  add_form(forms, kernel, [&](FeatureMap& map) {
    if (map.shape != whole || !joins_pixels(map) || (as_one_row && !joins_rows(map))) return false;
    reshape(map, {height, whole.elements() / height / channels, channels}, map.stride_y,
            channels * byte_width(map.type));
    return true;
  });
}

/// A kernel over one column, as one over a row. Its taps keep their order.
void add_lying_down(std::vector<Instruction>& forms, Instruction kernel) {
  auto* matrix = std::get_if<Matrix>(&kernel.what);
  if (!matrix || matrix->x != KernelAxis{} || matrix->output.shape.width != 1) return;
  std::swap(matrix->y, matrix->x);
  add_form(forms, std::move(kernel), [](FeatureMap& map) {
    reshape(map, {1, map.shape.height, map.shape.channels}, 0, map.stride_y);
    return true;
  });
}

}  // namespace

Scale reciprocal(int64_t count) {
  if (count == 1) return {};
  // A multiplier a little too large pushes exact halves, and only those, away from zero.
  const int shift = 30 + static_cast<int>(std::bit_width(static_cast<uint64_t>(count - 1)));
  return {(int64_t{1} << shift) / count + 1, shift};
}

void sum_unless_padded(Matrix& matrix, OutputStage& stage) {
  if (matrix.kind != Matrix::Kind::Average || matrix.is_padded() || is_float(matrix.input.type))
    return;
  matrix.kind = Matrix::Kind::Sum;
  stage.scale = reciprocal(matrix.y.taps * matrix.x.taps);
}

std::vector<Instruction> forms_of(const Instruction& kernel) {
  std::vector<Instruction> forms{kernel};
  const auto* matrix = kernel.as<Matrix>();
  if (matrix && (matrix->upscale != Matrix::Upscale::None || matrix->kind >= Matrix::Kind::Product))
    return forms;
  if (!has_no_window(kernel)) {
    add_lying_down(forms, kernel);
    return forms;
  }
  const Extent& shape = kernel.kernel()->output.shape;
  add_with_width(forms, kernel, shape.pixels());
  if (shape.width % 2 == 1 || shape.height % 2 == 1) add_with_width(forms, kernel, 4);
  if (is_channelwise(kernel) && !(matrix && matrix->has_weights()) &&
      shape.channels % kBrickChannels != 0) {
    const size_t before = forms.size();
    for (const int64_t channels : {kBrickChannels, kBrickChannels / 2}) {
      for (const bool as_one_row : {false, true}) {
        if (forms.size() == before) add_with_channels(forms, kernel, channels, as_one_row);
      }
    }
    if (forms.size() == before)
      add_with_channels(forms, kernel, shape.width * shape.channels, false);
  }
  return forms;
}

}  // namespace tg::compiler
