#include "compiler/lower/view.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tg::compiler {
namespace {

constexpr size_t kBoxRank = 3;
using Views = std::vector<View>;
using Visit = std::function<void(const Views&)>;

void insert_unit_axis(Views& views, size_t axis) {
  for (View& view : views) {
    view.shape.insert(view.shape.begin() + axis, 1);
    view.strides.insert(view.strides.begin() + axis, 0);
  }
}

void erase_axis(Views& views, size_t axis) {
  for (View& view : views) {
    view.shape.erase(view.shape.begin() + axis);
    view.strides.erase(view.strides.begin() + axis);
  }
}

bool can_be_spatial(const Views& views, size_t axis) {
  return views[0].shape[axis] == 1 || views[1].strides[axis] != 0;
}

bool can_be_channels(const Views& views, size_t axis) {
  for (size_t i = 0; i < views.size() && views[0].shape[axis] > 1; ++i) {
    const int64_t stride = views[i].strides[axis];
    if (stride != byte_width(views[i].type) && (i < 2 || stride != 0)) return false;
  }
  return true;
}

/// Drops axes of extent 1, and joins neighbours that all views step through as one.
void simplify(Views& views, int64_t max_extent) {
  const Shape& shape = views[0].shape;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1) erase_axis(views, axis);
  }
  for (size_t inner = shape.size(); inner-- > 1;) {
    const bool joins = shape[inner - 1] * shape[inner] <= max_extent &&
                       std::all_of(views.begin(), views.end(), [&](const View& view) {
                         return view.strides[inner - 1] == view.strides[inner] * shape[inner];
                       });
    if (!joins) continue;
    for (View& view : views) view.shape[inner] *= view.shape[inner - 1];
    erase_axis(views, inner - 1);
  }
}

/// Moves to the end an axis for the channels and, before it, the two longest that can be spatial.
void arrange(Views& views) {
  for (size_t i = 0; i < kBoxRank; ++i) insert_unit_axis(views, 0);
  const Shape& shape = views[0].shape;
  Shape order;
  for (size_t axis = 0; axis < shape.size(); ++axis) order.push_back(static_cast<int64_t>(axis));
  const auto move_longest_to = [&](int from_end, bool (*qualifies)(const Views&, size_t)) {
    const auto end = order.end() - from_end;
    const auto longest = std::max_element(order.begin(), end, [&](int64_t a, int64_t b) {
      return (qualifies(views, a) ? shape[a] : 0) < (qualifies(views, b) ? shape[b] : 0);
    });
    std::rotate(longest, longest + 1, end);
  };
  move_longest_to(0, can_be_channels);
  move_longest_to(1, can_be_spatial);
  move_longest_to(2, can_be_spatial);
  for (View& view : views) view = view.transposed(order);
}

/// Loops over the leading axes, and over pieces of any axis that is too long.
void visit_boxes(const Views& views, int64_t max_extent, const Visit& visit) {
  const Shape& shape = views[0].shape;
  const bool loops = shape.size() > kBoxRank;
  const auto axis = loops ? 0 : std::find_if(shape.begin(), shape.end(), [&](int64_t extent) {
                                  return extent > max_extent;
                                }) - shape.begin();
  if (axis == std::ssize(shape)) return visit(views);
  for (int64_t start = 0; start < shape[axis]; start += loops ? 1 : max_extent) {
    Views parts;
    for (const View& view : views) {
      parts.push_back(loops ? view.at(start)
                            : view.slice(axis, start, std::min(max_extent, shape[axis] - start)));
    }
    visit_boxes(parts, max_extent, visit);
  }
}

}  // namespace

View View::dense(BufferId buffer, DType type, int32_t zero_point, Shape shape) {
  Shape strides = strides_of(shape);
  for (int64_t& stride : strides) stride *= byte_width(type);
  return {buffer, type, zero_point, 0, std::move(shape), std::move(strides)};
}

View View::reshaped(Shape other) const {
  TG_ASSERT(strides == dense(buffer, type, 0, shape).strides &&
            element_count(other) == element_count(shape));
  View view = dense(buffer, type, zero_point, std::move(other));
  view.offset = offset;
  return view;
}

View View::slice(size_t axis, int64_t start, int64_t count, int64_t step) const {
  View view = *this;
  view.offset += start * strides[axis];
  view.shape[axis] = count;
  if (count > 1) view.strides[axis] *= step;
  return view;
}

View View::split(size_t axis, int64_t inner) const {
  TG_ASSERT(shape[axis] % inner == 0);
  Views one{*this};
  insert_unit_axis(one, axis);
  View& view = one[0];
  view.shape[axis] = shape[axis] / inner;
  view.shape[axis + 1] = inner;
  view.strides[axis] = strides[axis] * inner;
  return view;
}

View View::at(int64_t index) const {
  Views one{slice(0, index, 1)};
  erase_axis(one, 0);
  return one[0];
}

Views View::boxes(size_t rank) const {
  if (shape.size() == rank) return {*this};
  Views all;
  for (int64_t index = 0; index < shape[0]; ++index)
    std::ranges::move(at(index).boxes(rank), std::back_inserter(all));
  return all;
}

View View::transposed(const Shape& order) const {
  View view = *this;
  for (size_t axis = 0; axis < order.size(); ++axis) {
    view.shape[axis] = shape[order[axis]];
    view.strides[axis] = strides[order[axis]];
  }
  return view;
}

View View::broadcast(const Shape& to) const {
  Views one{*this};
  while (one[0].shape.size() < to.size()) insert_unit_axis(one, 0);
  for (size_t axis = 0; axis < to.size(); ++axis) {
    if (one[0].shape[axis] != to[axis]) one[0].strides[axis] = 0;
  }
  one[0].shape = to;
  return one[0];
}

View View::with_zero_point(int64_t other) const {
  View view = *this;
  view.zero_point = static_cast<int32_t>(other);
  return view;
}

FeatureMap View::map() const {
  TG_ASSERT(shape.size() == kBoxRank);
  const auto extent = [&](size_t axis) { return strides[axis] == 0 ? 1 : shape[axis]; };
  FeatureMap map{buffer,     type,    Layout::Linear, {extent(0), extent(1), extent(2)},
                 zero_point, {offset}};
  TG_ASSERT(map.shape.channels == 1 || strides[2] == byte_width(type));
  map.left_width = map.shape.width;
  map.left_top_height = map.right_top_height = map.shape.height;
  // An axis of extent 1 gets the stride of a dense tensor, so that equal boxes are equal maps.
  map.stride_x = map.shape.width > 1 ? strides[1] : map.shape.channels * byte_width(type);
  map.stride_y = map.shape.height > 1 ? strides[0] : map.shape.width * std::abs(map.stride_x);
  return map;
}

void for_each_box(Views views, int64_t max_extent, const Visit& visit) {
  const Shape& shape = views[0].shape;
  if (element_count(shape) == 0) return;
  // The NPU is known to write backwards, but not to read so.
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (views[1].strides[axis] >= 0) continue;
    for (View& view : views) view = view.slice(axis, shape[axis] - 1, shape[axis], -1);
  }
  while (shape.size() < kBoxRank) insert_unit_axis(views, 0);
  while (shape.size() > kBoxRank && shape[0] == 1) erase_axis(views, 0);
  // The tensors keep their own axes if those will do, which leaves their buffers free to be
  // NHCWB16.
  if (shape.size() > kBoxRank || !can_be_spatial(views, 0) || !can_be_spatial(views, 1) ||
      !can_be_channels(views, 2)) {
    simplify(views, max_extent);
    arrange(views);
  }
  visit_boxes(views, max_extent, visit);
}

bool for_each_transposing_box(Views views, int64_t max_extent, const Visit& visit) {
  simplify(views, max_extent);
  insert_unit_axis(views, 0);
  const Shape& shape = views[0].shape;
  const auto dense_axis = [](const View& view) {
    return std::ranges::find(view.strides, byte_width(view.type)) - view.strides.begin();
  };
  const auto goes_forwards = [](const View& view) {
    return std::all_of(view.strides.begin() + 1, view.strides.end(),
                       [](int64_t stride) { return stride > 0; });
  };
  const int64_t written = dense_axis(views[0]);
  const int64_t read = dense_axis(views[1]);
  if (written == read || std::max(written, read) == std::ssize(shape) ||
      element_count(shape) == 0 || !std::ranges::all_of(views, goes_forwards))
    return false;
  Shape order;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (axis != written && axis != read) order.push_back(axis);
  }
  std::ranges::stable_sort(order, {}, [&](int64_t axis) { return shape[axis]; });
  order.insert(order.end(), {written, read});
  for (View& view : views) view = view.transposed(order);
  visit_boxes(views, max_extent, visit);
  return true;
}

}  // namespace tg::compiler
