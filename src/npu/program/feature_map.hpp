#pragma once

#include <array>
#include <string_view>
#include <utility>
#include <vector>

#include "base/dtype.hpp"
#include "base/extent.hpp"

// Where the numbers that an NPU works on lie in memory.
namespace tg {

/// Addresses are offsets into numbered regions, which the caller binds to memory for each run.
namespace region {
inline constexpr int kConstants = 0;
inline constexpr int kArena = 1;
inline constexpr int kFastScratch = 2;
/// The call's first data operand. If that is a constant, it has the weights for a faster memory.
inline constexpr int kFastConstants = 3;
inline constexpr int kBindable = 8;  ///< How many the caller can bind.
inline constexpr int kLocal = 8;     ///< The NPU's own memory: tables, input blocks, accumulators.
}  // namespace region

/// A region's name, such as "arena".
std::string_view region_name(int number);

struct ByteRange {
  int region = 0;
  int64_t offset = 0;
  int64_t size = 0;

  int64_t end() const { return offset + size; }
  bool overlaps(const ByteRange& other) const {
    return region == other.region && size > 0 && other.size > 0 && offset < other.end() &&
           other.offset < end();
  }
  bool operator==(const ByteRange&) const = default;
};

enum class Layout : uint8_t {
  Linear,   ///< A pixel's channels are adjacent (NHWC).
  Nhcwb16,  ///< Each row holds all pixels for 16 channels, then for the next 16 (NHCWB16).
};
inline constexpr int64_t kBrickChannels = 16;

/// How an output's axes are rearranged as it is written. A transposition names the axes that become
/// the stored height, width and channels.
enum class Order : uint8_t { Hwc, Whc, Hcw, Wch, Chw, Cwh, ReversedH, ReversedW, ReversedC };

/// A size or a position with its axes transposed. A reversal leaves it as it is.
Extent transposed(const Extent& extent, Order order);

/// A box of elements in memory. It may be spread over four tiles, so that a rolling buffer can
/// wrap: tile 0 is top left, 1 top right, 2 bottom left and 3 bottom right.
struct FeatureMap {
  int region = 0;
  DType type = DType::I8;
  Layout layout = Layout::Linear;
  Extent shape;
  int32_t zero_point = 0;
  std::array<int64_t, 4> base{};  ///< By tile.
  int64_t left_width = 0;         ///< Of tiles 0 and 2.
  int64_t left_top_height = 0;    ///< Of tile 0.
  int64_t right_top_height = 0;   ///< Of tile 1.
  int64_t stride_y = 0;           ///< The three strides are in bytes.
  int64_t stride_x = 0;
  int64_t stride_brick = 0;
  /// Only an output may have another order. `shape` is then what the kernel computes, while the
  /// tiles, the strides and the two functions of offsets are those of stored().
  Order order = Order::Hwc;

  /// The elements as they lie in memory.
  FeatureMap stored() const;

  /// The offset of channel 0 of a pixel.
  int64_t pixel_offset(int64_t y, int64_t x) const {
    const bool right = x >= left_width;
    const int64_t top_height = right ? right_top_height : left_top_height;
    const bool bottom = y >= top_height;
    return base[(bottom ? 2 : 0) + (right ? 1 : 0)] + (bottom ? y - top_height : y) * stride_y +
           (right ? x - left_width : x) * stride_x;
  }
  /// The distance from channel 0 of a pixel to one of its channels.
  int64_t channel_offset(int64_t channel) const;
  /// The part of size `size` from `origin`. In NHCWB16, it starts at a multiple of 16 channels,
  /// or else stays within one brick.
  FeatureMap crop(const Extent& origin, const Extent& size) const;
  /// A box as one or two that crop() can give, each with its origin and its size. It is cut if it
  /// starts within a brick and goes on past it.
  std::vector<std::pair<Extent, Extent>> split_for_crop(const Extent& origin,
                                                        const Extent& size) const;
  /// For each tile in use, the least range that holds its elements.
  std::vector<ByteRange> tile_ranges() const;
  bool operator==(const FeatureMap&) const = default;
};

/// `map`, from its first base, as one tile with the least strides of its layout.
FeatureMap without_gaps(FeatureMap map);

}  // namespace tg
