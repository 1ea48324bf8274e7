#include "npu/program/feature_map.hpp"

#include <algorithm>

#include "base/math.hpp"

namespace tg {

Extent transposed(const Extent& extent, Order order) {
  const auto [h, w, c] = extent;
  switch (order) {
    case Order::Whc:
      return {w, h, c};
    case Order::Hcw:
      return {h, c, w};
    case Order::Wch:
      return {w, c, h};
    case Order::Chw:
      return {c, h, w};
    case Order::Cwh:
      return {c, w, h};
    default:
      return extent;
  }
}

FeatureMap FeatureMap::stored() const {
  FeatureMap map = *this;
  map.shape = transposed(shape, order);
  map.order = Order::Hwc;
  return map;
}

int64_t FeatureMap::channel_offset(int64_t channel) const {
  if (layout == Layout::Linear) return channel * byte_width(type);
  return channel / kBrickChannels * stride_brick + channel % kBrickChannels * byte_width(type);
}

FeatureMap FeatureMap::crop(const Extent& origin, const Extent& size) const {
  if (order != Order::Hwc) {
    Extent at = transposed(origin, order);
    if (order == Order::ReversedH) at.height = shape.height - at.height - size.height;
    if (order == Order::ReversedW) at.width = shape.width - at.width - size.width;
    if (order == Order::ReversedC) at.channels = shape.channels - at.channels - size.channels;
    FeatureMap part = stored().crop(at, transposed(size, order));
    part.shape = size;
    part.order = order;
    return part;
  }
  FeatureMap part = *this;
  part.shape = size;
  part.base = {};
  const auto up_to = [](int64_t edge, int64_t start, int64_t extent) {
    return start < edge ? std::min(edge - start, extent) : extent;
  };
  // Fills in the top and bottom tile of one side, and gives the top one's height.
  const auto side = [&](int top_tile, int64_t x) {
    const int64_t y = origin.height;
    const int64_t top = up_to(x < left_width ? left_top_height : right_top_height, y, size.height);
    const int64_t channel = channel_offset(origin.channels);
    part.base[top_tile] = pixel_offset(y, x) + channel;
    if (top < size.height) part.base[top_tile + 2] = pixel_offset(y + top, x) + channel;
    return top;
  };
  part.left_width = up_to(left_width, origin.width, size.width);
  part.left_top_height = side(0, origin.width);
  part.right_top_height = part.left_width < size.width ? side(1, left_width) : part.left_top_height;
  return part;
}

std::vector<std::pair<Extent, Extent>> FeatureMap::split_for_crop(const Extent& origin,
                                                                  const Extent& size) const {
  constexpr std::array kAxes{&Extent::height, &Extent::width, &Extent::channels};
  const auto axis = kAxes[transposed({0, 1, 2}, order).channels];
  const bool is_reversed = order == Order::ReversedC;
  const int64_t start = is_reversed ? shape.*axis - origin.*axis - size.*axis : origin.*axis;
  const int64_t head = round_up(start, kBrickChannels) - start;
  if (layout == Layout::Linear || head == 0 || head >= size.*axis) return {{origin, size}};
  std::vector parts(2, std::pair(origin, size));
  const int64_t cut = is_reversed ? size.*axis - head : head;
  parts[0].second.*axis = cut;
  parts[1].first.*axis += cut;
  parts[1].second.*axis -= cut;
  return parts;
}

std::vector<ByteRange> FeatureMap::tile_ranges() const {
  if (order != Order::Hwc) return stored().tile_ranges();
  // Strides may be negative, and groups of 16 channels closer than they are wide, so this takes the
  // extremes.
  const int64_t last_brick = (shape.channels - 1) / kBrickChannels * kBrickChannels;
  const auto [first_byte, last_element] =
      std::minmax({int64_t{0}, channel_offset(std::min(shape.channels, kBrickChannels) - 1),
                   channel_offset(std::max<int64_t>(last_brick - 1, 0)), channel_offset(last_brick),
                   channel_offset(shape.channels - 1)});
  std::vector<ByteRange> ranges;
  for (int tile = 0; tile < 4; ++tile) {
    const bool right = tile % 2 == 1;
    const int64_t top = std::min(shape.height, right ? right_top_height : left_top_height);
    const int64_t left = std::min(shape.width, left_width);
    const int64_t height = tile < 2 ? top : shape.height - top;
    const int64_t width = right ? shape.width - left : left;
    if (height <= 0 || width <= 0) continue;
    const int64_t down = (height - 1) * stride_y;
    const int64_t across = (width - 1) * stride_x;
    const int64_t start = std::min<int64_t>(down, 0) + std::min<int64_t>(across, 0) + first_byte;
    const int64_t end = std::max<int64_t>(down, 0) + std::max<int64_t>(across, 0) + last_element;
    ranges.push_back({region, base[tile] + start, end + byte_width(type) - start});
  }
  return ranges;
}

FeatureMap without_gaps(FeatureMap map) {
  const bool bricks = map.layout == Layout::Nhcwb16;
  const auto [height, width, channels] = map.shape;
  map.base = {map.base[0]};
  map.left_width = width;
  map.left_top_height = map.right_top_height = height;
  map.stride_x = (bricks ? kBrickChannels : channels) * byte_width(map.type);
  map.stride_brick = bricks ? width * map.stride_x : 0;
  map.stride_y = width * map.stride_x * (bricks ? ceil_div(channels, kBrickChannels) : 1);
  return map;
}

}  // namespace tg
