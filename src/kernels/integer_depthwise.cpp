#include <numeric>

#include "base/bytes.hpp"
#include "base/math.hpp"
#include "kernels/integer_methods.hpp"
#include "kernels/padded_rows.hpp"

namespace tg::kernels {
namespace {

/// How many int8 it takes to add up to any of these weights.
int byte_shares(std::span<const int16_t> weights) {
  const auto [low, high] = std::ranges::minmax(weights);
  return std::max(
      {ceil_div(std::max<int>(high, 0), INT8_MAX), ceil_div(std::max(-low, 0), -INT8_MIN), 1});
}

/// A dot product sums the elements of a word, so each output row first gets planes of words that
/// hold one channel of several input rows. Weights that do not fit an element are taken in shares.
class IntegerDepthwise final : public ConvMethod {
 public:
  IntegerDepthwise(const ConvGeometry& given, const ConvArithmetic& arithmetic,
                   std::span<const int16_t> weights, Finisher finisher, const DotKernels& dots,
                   int shares)
      : ConvMethod(dots.elements == kWord ? "int8 depthwise" : "int16 depthwise", given,
                   byte_width(arithmetic.output_type)),
        dots_(dots),
        coding_(arithmetic, dots),
        finisher_(std::move(finisher)),
        planes_(ceil_div(given.kernel_height, dots.elements)) {
    const ConvGeometry& g = geometry;
    const int64_t channels = g.out_channels;
    constexpr int64_t kMostMergedChannels = 512;
    if (g.stride_x == 1 && std::lcm<int64_t>(channels, dots.dense.lanes) <= kMostMergedChannels) {
      const int64_t pixels = std::lcm<int64_t>(channels, dots.dense.lanes) / channels;
      if (pixels * kDepthwisePixels <= g.out_width) merged_ = pixels;
    }
    // Planes and sums stay in the L1 cache, unless there are too many channels for that.
    constexpr int64_t kNearBytes = 20 << 10;
    constexpr int64_t kLeastColumns = 16;
    const int64_t most = std::max({kNearBytes / (channels * kWord * (planes_ * g.stride_x + 1)),
                                   kLeastColumns, 2 * int64_t{g.kernel_width - 1} * g.dilation_x});
    columns_ = round_up(ceil_div<int64_t>(g.out_width, ceil_div<int64_t>(g.out_width, most)),
                        merged_ * kDepthwisePixels);
    plane_bytes_ = round_up(input_columns(columns_) * channels * kWord + kSlack, kCacheLine);
    rows_at_once_ = columns_ >= g.out_width && row_step() == g.out_width * pixel_step()
                        ? std::max<int64_t>(most / g.out_width, 1)
                        : 1;
    pack(weights, shares);
    zeros_.resize(input_columns(columns_) * channels * coding_.input_bytes);
    for (size_t at = 0; at < zeros_.size(); at += coding_.input_bytes)
      std::memcpy(&zeros_[at], &arithmetic.input_zero_point, coding_.input_bytes);
    size_bands(coding_.input_bytes);
    scratch_bytes = planes_ * plane_bytes_ + rows_at_once_ * columns_ * channels * kWord + kSlack;
    constexpr double kWordsPerNanosecond = 40;
    nanoseconds = static_cast<double>(output_pixels(g) * channels * (std::ssize(taps_) + 9)) /
                  kWordsPerNanosecond;
  }

  void compute(const Band& band) const override {
    const ConvGeometry& g = geometry;
    const int64_t pixel = g.out_channels * kWord;
    uint8_t* sums = band.scratch + planes_ * plane_bytes_;
    for (int64_t row = 0; row < band.rows; row += rows_at_once_) {
      const int64_t rows = std::min(rows_at_once_, band.rows - row);
      for (int64_t x = 0; x < g.out_width; x += columns_) {
        const int64_t columns = std::min(columns_, g.out_width - x);
        for (int64_t i = 0; i < rows; ++i) {
          make_planes(band, band.first_row + row + i, x, columns);
          dots_.depthwise({band.scratch, merged_ * g.stride_x * pixel, taps_.data(),
                           std::ssize(taps_), packed_.data(), ceil_div(columns, merged_),
                           merged_ * g.out_channels, sums + i * columns * pixel});
        }
        finisher_.run(sums, rows * columns, 0, g.out_channels,
                      band.output + row * row_step() + x * pixel_step(), pixel_step());
      }
    }
  }

 private:
  int64_t input_columns(int64_t columns) const {
    return (columns - 1) * geometry.stride_x +
           int64_t{geometry.kernel_width - 1} * geometry.dilation_x + 1;
  }

  void pack(std::span<const int16_t> weights, int shares) {
    const ConvGeometry& g = geometry;
    const int64_t lanes = dots_.dense.lanes;
    const int64_t count = merged_ * g.out_channels;
    for (int64_t tap = 0; tap < planes_ * g.kernel_width * shares; ++tap) {
      const int64_t x = tap / shares % g.kernel_width;
      taps_.push_back(tap / shares / g.kernel_width * plane_bytes_ +
                      x * g.dilation_x * g.in_channels * kWord);
    }
    const int64_t vector_bytes = (1 + std::ssize(taps_)) * lanes * kWord;
    packed_ = AlignedBytes(ceil_div(count, lanes) * vector_bytes);
    for (int64_t lane = 0; lane < count; ++lane) {
      const int64_t c = lane % g.out_channels;
      uint8_t* start = packed_.data() + lane / lanes * vector_bytes + lane % lanes * kWord;
      store(start, finisher_.start(c, coding_.zero_point));
      for (int64_t i = 0; i < filter_size(g); ++i) {
        const int64_t y = i / g.kernel_width;
        const int64_t tap = (y / dots_.elements * g.kernel_width + i % g.kernel_width) * shares;
        int rest = weights[c * filter_size(g) + i];
        for (int share = 0; share < shares; ++share) {
          const int part = share + 1 == shares ? rest : std::clamp(rest, INT8_MIN, INT8_MAX);
          set_weight(start + (1 + tap + share) * lanes * kWord, dots_.elements, y % dots_.elements,
                     part);
          rest -= part;
        }
      }
    }
  }

  void make_planes(const Band& band, int64_t row, int64_t x, int64_t columns) const {
    const ConvGeometry& g = geometry;
    const int64_t channels = g.in_channels;
    const int64_t left = x * g.stride_x - g.pad_left;
    const int64_t width = input_columns(columns);
    const int64_t begin = std::clamp<int64_t>(-left, 0, width);
    const int64_t end = std::clamp<int64_t>(g.in_width - left, begin, width);
    for (int64_t plane = 0; plane < planes_; ++plane) {
      const uint8_t* rows[kWord];
      for (int i = 0; i < dots_.elements; ++i) {
        const int64_t tap = plane * dots_.elements + i;
        const int64_t y = row * g.stride_y + tap * g.dilation_y - g.pad_top;
        const bool is_real = tap < g.kernel_height && y >= 0 && y < g.in_height && begin < end;
        rows[i] =
            is_real ? band.input + (y * g.in_width + left + begin) * channels * coding_.input_bytes
                    : zeros_.data();
      }
      uint8_t* to = band.scratch + plane * plane_bytes_;
      if (begin > 0) coding_.fill(to, begin * channels * dots_.elements);
      dots_.zip(rows, coding_.input_bytes, coding_.flip, (end - begin) * channels,
                to + begin * channels * kWord);
      if (end < width)
        coding_.fill(to + end * channels * kWord, (width - end) * channels * dots_.elements);
    }
  }

  const DotKernels& dots_;
  InputCoding coding_;
  Finisher finisher_;
  int64_t planes_;
  int64_t merged_ = 1;  ///< This many pixels are treated as one, to fill whole vectors.
  int64_t columns_;     ///< The columns of the output that are computed at once.
  int64_t rows_at_once_;
  int64_t plane_bytes_;
  std::vector<int64_t> taps_;
  AlignedBytes packed_;
  Bytes zeros_;  ///< An input row of the zero point.
};

}  // namespace

std::unique_ptr<ConvMethod> make_integer_depthwise(const ConvGeometry& geometry,
                                                   const ConvArithmetic& arithmetic,
                                                   std::span<const int16_t> weights,
                                                   Finisher finisher,
                                                   const IntegerKernels& kernels) {
  const int shares = byte_shares(weights);
  const bool takes_bytes = kernels.bytes && byte_width(arithmetic.input_type) == 1 && shares <= 2;
  return std::make_unique<IntegerDepthwise>(geometry, arithmetic, weights, std::move(finisher),
                                            takes_bytes ? *kernels.bytes : kernels.words,
                                            takes_bytes ? shares : 1);
}

}  // namespace tg::kernels
