#include "npu/program/byte_set.hpp"

#include <algorithm>

namespace tg {

void append_runs(const FeatureMap& map, std::vector<ByteRange>& runs) {
  if (map.order != Order::Hwc) return append_runs(map.stored(), runs);
  const auto add = [&](int64_t offset, int64_t size) {
    if (!runs.empty() && runs.back().region == map.region && runs.back().end() == offset) {
      runs.back().size += size;
    } else {
      runs.push_back({map.region, offset, size});
    }
  };
  const auto [height, width, channels] = map.shape;
  const int64_t group = map.layout == Layout::Nhcwb16 ? kBrickChannels : channels;
  for (int64_t y = 0; y < height; ++y) {
    for (int64_t channel = 0; channel < channels; channel += group) {
      const int64_t size = std::min(group, channels - channel) * byte_width(map.type);
      const int64_t offset = map.channel_offset(channel);
      const int64_t adjacent = size == map.stride_x ? std::min(width, map.left_width) : 1;
      add(map.pixel_offset(y, 0) + offset, adjacent * size);
      for (int64_t x = adjacent; x < width; ++x) add(map.pixel_offset(y, x) + offset, size);
    }
  }
}

ByteSet::ByteSet(const std::vector<ByteRange>& ranges) {
  for (const ByteRange& range : ranges) insert(range);
}

ByteSet::Stretches::const_iterator ByteSet::first_reaching(const ByteRange& range) const {
  const auto after = ends_.upper_bound({range.region, range.offset});
  if (after == ends_.begin()) return after;
  const auto before = std::prev(after);
  return before->first.first == range.region && before->second > range.offset ? before : after;
}

int64_t ByteSet::size() const {
  int64_t bytes = 0;
  for (const auto& [start, end] : ends_) bytes += end - start.second;
  return bytes;
}

void ByteSet::insert(const ByteRange& range) {
  if (range.size == 0) return;
  int64_t start = range.offset;
  int64_t end = range.end();
  auto stretch = first_reaching({range.region, start - 1});
  while (stretch != ends_.end() && stretch->first <= Address{range.region, end}) {
    if (stretch->first.second <= start && stretch->second >= end) return;
    start = std::min(start, stretch->first.second);
    end = std::max(end, stretch->second);
    stretch = ends_.erase(stretch);
  }
  ends_.emplace_hint(stretch, Address{range.region, start}, end);
}

void ByteSet::erase(const ByteRange& range) {
  while (first_inside(range)) {
    const auto stretch = first_reaching(range);
    const auto [start, end] = *stretch;
    ends_.erase(stretch);
    if (start.second < range.offset) ends_.emplace(start, range.offset);
    if (end > range.end()) ends_.emplace(Address{range.region, range.end()}, end);
  }
}

std::optional<ByteRange> ByteSet::first_inside(const ByteRange& range) const {
  const auto stretch = first_reaching(range);
  if (range.size == 0 || stretch == ends_.end() ||
      stretch->first >= Address{range.region, range.end()})
    return std::nullopt;
  const int64_t start = std::max(stretch->first.second, range.offset);
  return ByteRange{range.region, start, std::min(stretch->second, range.end()) - start};
}

std::optional<ByteRange> ByteSet::first_outside(const ByteRange& range) const {
  ByteRange rest = range;
  std::optional<ByteRange> inside = first_inside(rest);
  if (inside && inside->offset == range.offset) {
    rest = {range.region, inside->end(), range.end() - inside->end()};
    inside = first_inside(rest);
  }
  if (inside) rest.size = inside->offset - rest.offset;
  return rest.size > 0 ? std::optional(rest) : std::nullopt;
}

std::optional<ByteRange> ByteSet::first_shared(const std::vector<ByteRange>& ranges) const {
  for (const ByteRange& range : ranges) {
    if (const auto shared = first_inside(range)) return shared;
  }
  return std::nullopt;
}

}  // namespace tg
