#include "base/hash.hpp"
#include "base/interning.hpp"
#include "base/math.hpp"
#include "kernels/integer_methods.hpp"
#include "kernels/padded_rows.hpp"

namespace tg::kernels {
namespace {

/// Gives an offset for each channel that makes its weights fit int8, or nothing if there is none.
/// uint8 weights with a zero point need that.
std::optional<std::vector<int32_t>> byte_offsets(std::span<const int16_t> weights,
                                                 int64_t channels) {
  const int64_t size = std::ssize(weights) / channels;
  std::vector<int32_t> offsets;
  for (int64_t c = 0; c < channels; ++c) {
    int16_t low = INT16_MAX;
    int16_t high = INT16_MIN;
    for (const int16_t weight : weights.subspan(c * size, size))
      low = std::min(low, weight), high = std::max(high, weight);
    if (high - low > UINT8_MAX) return std::nullopt;
    offsets.push_back(std::clamp(0, high - INT8_MAX, low - INT8_MIN));
  }
  if (std::ranges::count(offsets, 0) == channels) offsets.clear();
  return offsets;
}

/// Copies a band's input, padded and recoded. Then each part of the channels sums a few pixels at a
/// time, and requantises them while the sums are in the L1 cache. A row of a window is one run of
/// inputs, so that a first layer's few channels waste little.
class IntegerDense final : public ConvMethod {
 public:
  IntegerDense(const ConvGeometry& given, const ConvArithmetic& arithmetic,
               std::span<const int16_t> weights, Finisher finisher, const DotKernels& dots,
               std::vector<int32_t> offsets)
      : ConvMethod(dots.elements == kWord ? "int8 dense" : "int16 dense", given,
                   byte_width(arithmetic.output_type)),
        dots_(dots),
        coding_(arithmetic, dots),
        finisher_(std::move(finisher)),
        offsets_(std::move(offsets)),
        panel_channels_(dots.dense.panel_vectors * dots.dense.lanes) {
    const ConvGeometry& g = geometry;
    pack(weights, window_runs(g, padded_width(g), g.in_channels));
    packed_ = interned<AlignedBytes>(content_hash(ByteSpan(packed_->data(), packed_->size())),
                                     [&] { return packed_; });
    weight_bytes = packed_->size();
    constexpr int64_t kPartChannels = 64;
    constexpr int64_t kNearBytes = 12 << 10;
    const int64_t part = weight_bytes <= kNearBytes && g.out_channels <= 2 * kPartChannels
                             ? g.out_channels
                             : kPartChannels;
    part_starts.clear();
    for (int64_t first = 0; first < g.out_channels; first += part) part_starts.push_back(first);
    part_starts.push_back(g.out_channels);
    size_bands(coding_.element_bytes);
    windows_ = window_starts(g, padded_width(g), most_rows, coding_.element_bytes);
    chunk_ =
        std::max<int64_t>(kNearBytes / (part * kWord * Finisher::kPixels), 1) * Finisher::kPixels;
    sums_bytes_ = round_up((chunk_ + kLastPixels) * part * kWord + kSlack, kCacheLine);
    window_sums_bytes_ =
        offsets_.empty() ? 0 : round_up(std::ssize(windows_) * kWord + kSlack, kCacheLine);
    scratch_bytes = sums_bytes_ + window_sums_bytes_ +
                    padded_rows(g, most_rows) * RowSpan(g).size * coding_.element_bytes + kSlack;
    constexpr double kWordsPerNanosecond = 40;
    nanoseconds =
        static_cast<double>((output_pixels(g) + 4) * (words_ + 6) * round_up(g.out_channels, 8)) /
        kWordsPerNanosecond;
  }

  void compute(const Band& band) const override {
    const ConvGeometry& g = geometry;
    uint8_t* window_sums = band.scratch + sums_bytes_;
    uint8_t* padded = window_sums + window_sums_bytes_;
    pad_rows(
        g, band,
        [&](int64_t from, int64_t to, int64_t count) {
          dots_.stage(band.input + from * coding_.input_bytes, coding_.input_bytes, coding_.flip,
                      count, padded + to * coding_.element_bytes);
        },
        [&](int64_t to, int64_t count) {
          coding_.fill(padded + to * coding_.element_bytes, count);
        });
    const int64_t pixels = band.rows * g.out_width;
    DenseJob job{padded, windows_.data(), pixels, runs_.data(), std::ssize(runs_)};
    if (!offsets_.empty()) {
      job.start = ones_.data();
      job.weights = ones_.data() + dots_.dense.lanes * kWord;
      job.channels = 1;
      job.output = window_sums;
      job.output_step = kWord;
      dots_.dense.run(job);
    }
    const int64_t line = row_step() == g.out_width * pixel_step() ? pixels : g.out_width;
    for (int64_t part = band.first_part; part < band.end_part; ++part) {
      for (int64_t pixel = 0; pixel < pixels; pixel += job.pixels) {
        const int64_t rest = line - pixel % line;
        job.windows = &windows_[pixel];
        job.pixels = rest <= chunk_ + kLastPixels ? rest : chunk_;
        if (!offsets_.empty())
          job.window_sums = reinterpret_cast<const int32_t*>(window_sums) + pixel;
        compute_chunk(job, part, band.scratch,
                      band.output + pixel / line * row_step() + pixel % line * pixel_step());
      }
    }
  }

 private:
  /// This few remaining pixels are not worth a chunk of their own.
  static constexpr int64_t kLastPixels = 8;

  /// A panel holds its initial sums, and then the weights for each word.
  uint8_t* panel_at(int64_t first) const { return packed_->data() + first * (1 + words_) * kWord; }
  int64_t panel_row(int64_t first) const {
    return round_up(std::min(panel_channels_, geometry.out_channels - first), dots_.dense.lanes) *
           kWord;
  }

  /// A run's last word is filled up with zeros.
  void pack(std::span<const int16_t> weights, const std::vector<ElementRun>& runs) {
    const int elements = dots_.elements;
    for (const ElementRun& run : runs) {
      runs_.push_back({run.offset * coding_.element_bytes, ceil_div(run.count, elements)});
      words_ += runs_.back().words;
    }
    const auto pack_channel = [&](uint8_t* word, int64_t row, const auto& weight_at) {
      int64_t index = 0;
      for (const ElementRun& run : runs) {
        for (int64_t first = 0; first < run.count; first += elements) {
          word += row;
          for (int64_t i = 0; i < std::min<int64_t>(elements, run.count - first); ++i)
            set_weight(word, elements, i, weight_at(index++));
        }
      }
    };
    const int64_t channels = geometry.out_channels;
    const int64_t padded = round_up(channels, dots_.dense.lanes);
    packed_ = std::make_shared<AlignedBytes>(padded * (1 + words_) * kWord);
    for (int64_t c = 0; c < channels; ++c) {
      const int64_t first = c - c % panel_channels_;
      uint8_t* start = panel_at(first) + (c - first) * kWord;
      *reinterpret_cast<int32_t*>(start) = finisher_.start(c, coding_.zero_point);
      const int16_t* filter = &weights[c * filter_size(geometry)];
      const int offset = offsets_.empty() ? 0 : offsets_[c];
      pack_channel(start, panel_row(first), [=](int64_t i) { return filter[i] - offset; });
    }
    if (offsets_.empty()) return;
    offsets_.resize(padded);
    ones_ = AlignedBytes(dots_.dense.lanes * (1 + words_) * kWord);
    pack_channel(ones_.data(), dots_.dense.lanes * kWord, [](int64_t) { return 1; });
  }

  /// The last panel goes first, so that the next one overwrites its surplus lanes.
  void compute_chunk(DenseJob job, int64_t part, uint8_t* sums, uint8_t* output) const {
    const int64_t begin = part_starts[part];
    const int64_t count = part_starts[part + 1] - begin;
    job.output_step = count * kWord;
    for (int64_t at = (count - 1) / panel_channels_ * panel_channels_; at >= 0;
         at -= panel_channels_) {
      job.start = panel_at(begin + at);
      job.weights = job.start + panel_row(begin + at);
      job.channels = std::min(panel_channels_, count - at);
      job.output = sums + at * kWord;
      if (!offsets_.empty()) job.weight_offsets = &offsets_[begin + at];
      dots_.dense.run(job);
    }
    finisher_.run(sums, job.pixels, begin, count, output + begin * output_bytes, pixel_step());
  }

  const DotKernels& dots_;
  InputCoding coding_;
  Finisher finisher_;
  std::vector<int32_t> offsets_;
  int64_t panel_channels_;
  int64_t words_ = 0;  ///< The words in a window.
  int64_t chunk_;      ///< The pixels in a chunk.
  int64_t sums_bytes_, window_sums_bytes_;
  std::vector<Run> runs_;
  std::vector<int64_t> windows_;
  std::shared_ptr<AlignedBytes> packed_;
  AlignedBytes ones_;  ///< A panel that sums each window.
};

}  // namespace

std::unique_ptr<ConvMethod> make_integer_dense(const ConvGeometry& geometry,
                                               const ConvArithmetic& arithmetic,
                                               std::span<const int16_t> weights, Finisher finisher,
                                               const IntegerKernels& kernels) {
  std::optional<std::vector<int32_t>> offsets;
  if (kernels.bytes && byte_width(arithmetic.input_type) == 1)
    offsets = byte_offsets(weights, geometry.out_channels);
  if (offsets && !offsets->empty()) {
    // Summing the windows takes a vector of its own, and each vector a correction.
    const int64_t vectors = ceil_div(geometry.out_channels, kernels.bytes->dense.lanes);
    const int64_t words = ceil_div(filter_size(geometry), kWord);
    if ((vectors + 1) * (words + 2) >= 2 * vectors * words) offsets.reset();
  }
  const DotKernels& dots = offsets ? *kernels.bytes : kernels.words;
  return std::make_unique<IntegerDense>(geometry, arithmetic, weights, std::move(finisher), dots,
                                        offsets.value_or(std::vector<int32_t>()));
}

}  // namespace tg::kernels
