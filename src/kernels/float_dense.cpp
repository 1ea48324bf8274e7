#include <cstring>

#include "base/interning.hpp"
#include "base/math.hpp"
#include "kernels/float_methods.hpp"
#include "kernels/nibbles.hpp"
#include "kernels/padded_rows.hpp"

namespace tg::kernels {
namespace {

/// Weights that are fewer than this stay in the cache from run to run, or are soon there.
constexpr int64_t kCachedBytes = 256 << 10;

/// Each panel of channels passes over a band's windows, one block of their depth at a time.
class FloatDense final : public ConvMethod {
 public:
  FloatDense(const ConvGeometry& given, const FloatFilter& filter, const FloatKernels& kernels)
      : ConvMethod("float32 dense", given, kWord),
        kernels_(kernels),
        min_(filter.min),
        max_(filter.max),
        depth_(filter.weights.size() / given.out_channels),
        is_padded_(is_padded(geometry)),
        width_(is_padded_ ? padded_width(geometry) : geometry.in_width) {
    const ConvGeometry& g = geometry;
    const int64_t share = g.out_channels / filter.groups;
    part_starts.clear();
    for (int64_t group = 0; group < filter.groups; ++group) {
      for (Panel panel : panels_of(share, kernels.dense)) {
        part_starts.push_back(panel.first += group * share);
        parts_.push_back({panel, group * (g.in_channels / filter.groups) * kWord});
      }
    }
    part_starts.push_back(g.out_channels);

    packed_ = interned<Packed>(packing_key(*this, filter, kernels), [&] { return pack(filter); });
    group_size_ = packed_->group_size;
    if (group_size_) name = "int4 dense";
    place_parts();
    cut_depth(window_runs(g, width_, g.in_channels / filter.groups));

    weight_bytes = filter.weights.size() * kWord;
    size_bands(kWord);
    windows_ = window_starts(g, width_, most_rows, kWord);
    if (group_size_)
      expanded_bytes_ = kExpandedDepth * kernels.dense.panel_vectors * kernels.dense.lanes * kWord;
    scratch_bytes =
        expanded_bytes_ + (is_padded_ ? padded_rows(g, most_rows) * RowSpan(g).size * kWord : 0);
    // With few pixels, the time is bound by reading the weights.
    nanoseconds =
        static_cast<double>((output_pixels(g) + 4) * (depth_ + 8) * round_up(g.out_channels, 8)) /
        kFloatMacsPerNanosecond;
  }

  void compute(const Band& band) const override {
    const ConvGeometry& g = geometry;
    const uint8_t* input = band.scratch + expanded_bytes_;
    if (is_padded_) {
      uint8_t* padded = band.scratch + expanded_bytes_;
      pad_rows(
          g, band,
          [&](int64_t from, int64_t to, int64_t count) {
            std::memcpy(padded + to * kWord, band.input + from * kWord, count * kWord);
          },
          [&](int64_t to, int64_t count) { std::memset(padded + to * kWord, 0, count * kWord); });
    } else {
      input = band.input + band.first_row * g.stride_y * width_ * g.in_channels * kWord;
    }
    for (int64_t index = band.first_part; index < band.end_part; ++index) {
      for (const Block& block : blocks_) multiply(band, input, parts_[index], block);
    }
  }

 private:
  /// Two blocks of floats fit the L2 cache, and a block of 4-bit weights fits the L1 cache.
  static constexpr int64_t kBlockDepth = 1024;
  static constexpr int64_t kExpandedDepth = 128;
  static constexpr int64_t kNibblesPerWord = 8;

  struct Part {
    Panel panel;
    int64_t input_offset;  ///< The offset of the input channels of the panel's group.
    int64_t bias = 0;      ///< The bias's offset in packed_. The panel's weights follow it.
  };
  struct Packed {
    AlignedBytes bytes;
    int64_t group_size;
  };
  struct Block {
    int64_t first = 0, depth = 0;
    std::vector<Run> runs;
  };

  void cut_depth(const std::vector<ElementRun>& runs) {
    const int64_t most =
        group_size_ ? kExpandedDepth : ceil_div(depth_, ceil_div(depth_, kBlockDepth));
    blocks_.emplace_back();
    for (ElementRun run : runs) {
      while (run.count > 0) {
        if (blocks_.back().depth == most) blocks_.push_back({blocks_.back().first + most});
        Block& block = blocks_.back();
        const int64_t words = std::min(run.count, most - block.depth);
        block.runs.push_back({run.offset * kWord, words});
        block.depth += words;
        run = {run.offset + words, run.count - words};
      }
    }
  }

  /// A group of nibbles has a row of `least`, one of scales, and then its own.
  int64_t group_rows() const { return 2 + group_size_ / kNibblesPerWord; }

  /// The rows of a panel that hold this many weights of each channel.
  int64_t rows_for(int64_t depth) const {
    return group_size_ ? ceil_div(depth, group_size_) * group_rows() : depth;
  }

  /// Gives the size of all parts.
  int64_t place_parts() {
    int64_t size = 0;
    for (Part& part : parts_) {
      part.bias = size;
      size += (1 + rows_for(depth_)) * part.panel.padded * kWord;
    }
    return size;
  }

  std::shared_ptr<Packed> pack(const FloatFilter& filter) {
    const std::span<const float> weights = filter.weights.numbers();
    std::optional<Nibbles> nibbles;
    if (std::ssize(weights) * kWord > kCachedBytes) nibbles = Nibbles::of(weights, depth_);
    if (nibbles) group_size_ = nibbles->group_size;
    auto packed = std::make_shared<Packed>(Packed{AlignedBytes(place_parts()), group_size_});
    for (const auto& [panel, unused, bias] : parts_) {
      float* rows = packed->bytes.as<float>() + bias / kWord;
      if (!filter.bias.empty()) std::copy_n(&filter.bias[panel.first], panel.channels, rows);
      rows += panel.padded;
      if (nibbles) {
        pack_nibbles(*nibbles, panel, rows);
        continue;
      }
      for (int64_t i = 0; i < depth_; ++i) {
        for (int64_t c = 0; c < panel.channels; ++c)
          rows[i * panel.padded + c] = weights[(panel.first + c) * depth_ + i];
      }
    }
    return packed;
  }

  void pack_nibbles(const Nibbles& nibbles, const Panel& panel, float* rows) const {
    const int64_t groups = ceil_div(depth_, group_size_);
    for (int64_t c = 0; c < panel.channels; ++c) {
      for (int64_t group = 0; group < groups; ++group) {
        float* to = rows + group * group_rows() * panel.padded + c;
        to[0] = nibbles.least[(panel.first + c) * groups + group];
        to[panel.padded] = nibbles.scales[(panel.first + c) * groups + group];
        const int64_t first = group * group_size_;
        for (int64_t i = 0; i < std::min(group_size_, depth_ - first); ++i) {
          auto* word = reinterpret_cast<uint8_t*>(to + (2 + i / kNibblesPerWord) * panel.padded);
          word[i % kNibblesPerWord / 2] |= nibbles.values[(panel.first + c) * depth_ + first + i]
                                           << i % 2 * 4;
        }
      }
    }
  }

  void expand(const uint8_t* rows, int64_t depth, int64_t channels, uint8_t* to) const {
    const int64_t row = channels * kWord;
    for (int64_t first = 0; first < depth; first += group_size_, rows += group_rows() * row) {
      const auto* least = reinterpret_cast<const float*>(rows);
      kernels_.expand_nibbles(rows + 2 * row, least, least + channels, group_size_, channels,
                              to + first * row);
    }
  }

  void multiply(const Band& band, const uint8_t* input, const Part& part,
                const Block& block) const {
    const ConvGeometry& g = geometry;
    const int64_t row = part.panel.padded * kWord;
    const uint8_t* bias = packed_->bytes.data() + part.bias;
    const bool is_even = row_step() == g.out_width * pixel_step();
    DenseJob job{.input = input + part.input_offset,
                 .windows = windows_.data(),
                 .pixels = (is_even ? band.rows : 1) * g.out_width,
                 .runs = block.runs.data(),
                 .run_count = std::ssize(block.runs),
                 .weights = bias + (1 + rows_for(block.first)) * row,
                 .start = block.first == 0 ? bias : nullptr,
                 .channels = part.panel.channels,
                 .output = band.output + part.panel.first * kWord,
                 .output_step = pixel_step()};
    if (block.first + block.depth == depth_) job.min = min_, job.max = max_;
    if (group_size_) {
      expand(job.weights, block.depth, part.panel.padded, band.scratch);
      job.weights = band.scratch;
    } else if (const int64_t tiles = job.pixels / kernels_.dense.tile_pixels;
               tiles > 1 && weight_bytes > kCachedBytes) {
      job.upcoming = job.weights + block.depth * row;
      job.upcoming_step = std::min(ceil_div(row, tiles), kCacheLine);
    }
    for (int64_t y = 0; y < (is_even ? 1 : band.rows); ++y) {
      DenseJob line = job;
      line.windows += y * g.out_width;
      line.output += y * row_step();
      kernels_.dense.run(line);
    }
  }

  const FloatKernels& kernels_;
  float min_, max_;
  int64_t depth_;  ///< The weights of one channel.
  bool is_padded_;
  int64_t width_;           ///< The width of the rows that the kernel reads.
  int64_t group_size_ = 0;  ///< The group size is 0 unless the weights have 4 bits.
  int64_t expanded_bytes_ = 0;
  std::vector<Part> parts_;
  std::vector<Block> blocks_;
  std::vector<int64_t> windows_;
  std::shared_ptr<const Packed> packed_;
};

}  // namespace

std::unique_ptr<ConvMethod> make_float_dense(const ConvGeometry& geometry,
                                             const FloatFilter& filter,
                                             const FloatKernels& kernels) {
  return std::make_unique<FloatDense>(geometry, filter, kernels);
}

}  // namespace tg::kernels
