#include "npu/sim/memory.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tg::sim {
namespace {

/// Calls copy(memory offset, dense offset, size) for each run of adjacent bytes of `map`.
template <class Copy>
void for_each_run(const FeatureMap& map, const Copy& copy) {
  const auto [height, width, channels] = map.shape;
  const int64_t element = byte_width(map.type);
  const int64_t pixel = channels * element;
  const int64_t brick = kBrickChannels * element;
  const bool linear = map.layout == Layout::Linear;
  const bool whole_rows = linear && map.stride_x == pixel && map.left_width >= width;
  int64_t dense = 0;
  for (int64_t y = 0; y < height; ++y) {
    if (whole_rows) {
      copy(map.pixel_offset(y, 0), dense, width * pixel);
      dense += width * pixel;
      continue;
    }
    if (!linear && element == 1 && channels % kBrickChannels == 0 && map.left_width >= width) {
      // This, the common case, takes moves of one constant size, and goes through memory in order.
      int64_t at = map.pixel_offset(y, 0);
      for (int64_t first = 0; first < channels; first += kBrickChannels, at += map.stride_brick) {
        for (int64_t x = 0; x < width; ++x)
          copy(at + x * map.stride_x, dense + x * pixel + first, kBrickChannels);
      }
      dense += width * pixel;
      continue;
    }
    for (int64_t x = 0; x < width; ++x, dense += pixel) {
      int64_t at = map.pixel_offset(y, x);
      int64_t done = 0;
      if (!linear && element == 1) {
        // The constant size makes this one move.
        for (; done + kBrickChannels <= pixel; done += kBrickChannels, at += map.stride_brick) {
          copy(at, dense + done, kBrickChannels);
        }
      }
      for (const int64_t run = linear ? pixel : brick; done < pixel;
           done += run, at += map.stride_brick) {
        copy(at, dense + done, std::min(run, pixel - done));
      }
    }
  }
}

template <class Visit>
void with_element_type(DType type, const Visit& visit) {
  switch (type) {
    case DType::I8:
      return visit(int8_t{});
    case DType::U8:
      return visit(uint8_t{});
    case DType::I16:
      return visit(int16_t{});
    case DType::I64:
      return visit(int64_t{});
    default:
      return visit(int32_t{});
  }
}

void copy_runs(const Regions& regions, const Transfer& transfer) {
  using enum StridedRuns::Indexed;
  const StridedRuns& runs = transfer.runs;
  const uint8_t* from = bytes_of(regions, transfer.from).data();
  uint8_t* to = bytes_of(regions, transfer.to).data();
  const ByteSpan indices = bytes_of(regions, runs.indices);
  for (int64_t j = 0; j < runs.counts[1]; ++j) {
    for (int64_t i = 0; i < runs.counts[0]; ++i) {
      int64_t index = 0;
      if (runs.indexed != Neither)
        index = load<int32_t>(&indices[j * (4 * runs.counts[0] + runs.index_gap) + 4 * i]);
      if (index < 0 || index > runs.most_index)
        fault("index {} is outside an axis of {}", index, runs.most_index + 1);
      std::memmove(to + (runs.indexed == Destination ? index : i) * runs.to_strides[0] +
                       j * runs.to_strides[1],
                   from + (runs.indexed == Source ? index : i) * runs.from_strides[0] +
                       j * runs.from_strides[1],
                   runs.length);
    }
  }
}

/// Writes dense elements to a map that transposes or reverses them.
template <class T>
void scatter_in_order(uint8_t* to, const FeatureMap& map, const uint8_t* from) {
  const auto [height, width, channels] = map.shape;
  // Each step along a stored axis is one of these steps through the dense elements.
  Extent steps = transposed({width * channels, channels, 1}, map.order);
  int64_t first = 0;
  for (const auto& [order, axis] :
       {std::pair(Order::ReversedH, &Extent::height), std::pair(Order::ReversedW, &Extent::width),
        std::pair(Order::ReversedC, &Extent::channels)}) {
    if (map.order != order) continue;
    first = (map.shape.*axis - 1) * steps.*axis;
    steps.*axis = -(steps.*axis);
  }
  const Extent stored = transposed(map.shape, map.order);
  for (int64_t y = 0; y < stored.height; ++y) {
    for (int64_t x = 0; x < stored.width; ++x) {
      uint8_t* pixel = to + map.pixel_offset(y, x);
      const int64_t start = first + y * steps.height + x * steps.width;
      for (int64_t c = 0; c < stored.channels; ++c)
        store(pixel + map.channel_offset(c),
              load<T>(from + (start + c * steps.channels) * sizeof(T)));
    }
  }
}

}  // namespace

void copy(const Regions& regions, const Transfer& transfer) {
  if (transfer.from.size == 0) return;
  if (!transfer.is_plain()) return copy_runs(regions, transfer);
  std::memmove(bytes_of(regions, transfer.to).data(), bytes_of(regions, transfer.from).data(),
               transfer.from.size);
}

void clobber_local_memory(const Regions& regions, int64_t end) {
  std::fill_n(regions[region::kLocal].begin(), end, 0x5A);
}

void gather(const Regions& regions, const FeatureMap& map, Bytes& dense) {
  dense.resize(map.shape.elements() * byte_width(map.type));
  const uint8_t* from = regions[map.region].data();
  uint8_t* to = dense.data();
  for_each_run(map, [=](int64_t at, int64_t dense_at, int64_t size) {
    std::memcpy(to + dense_at, from + at, size);
  });
}

void scatter(const Regions& regions, const FeatureMap& map, ByteSpan dense) {
  const uint8_t* from = dense.data();
  uint8_t* to = regions[map.region].data();
  if (map.order != Order::Hwc)
    return with_element_type(map.type, [&]<class T>(T) { scatter_in_order<T>(to, map, from); });
  for_each_run(map, [=](int64_t at, int64_t dense_at, int64_t size) {
    std::memcpy(to + at, from + dense_at, size);
  });
}

void widen(ByteSpan dense, DType type, int32_t zero_point, std::vector<int64_t>& numbers) {
  with_element_type(type, [&]<class T>(T) {
    numbers.resize(dense.size() / sizeof(T));
    for (size_t i = 0; i < numbers.size(); ++i) {
      numbers[i] = int64_t{load<T>(&dense[i * sizeof(T)])} - zero_point;
    }
  });
}

void narrow(std::span<const int64_t> numbers, DType type, Bytes& dense) {
  with_element_type(type, [&]<class T>(T) {
    dense.resize(numbers.size() * sizeof(T));
    uint8_t* to = dense.data();
    for (size_t i = 0; i < numbers.size(); ++i)
      store(to + i * sizeof(T), static_cast<T>(numbers[i]));
  });
}

}  // namespace tg::sim
