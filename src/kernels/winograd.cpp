#include <array>
#include <cmath>
#include <cstring>

#include "base/interning.hpp"
#include "base/math.hpp"
#include "kernels/float_methods.hpp"

namespace tg::kernels {
namespace {

constexpr int64_t kOutputs = WinogradJob::kOutputs;
constexpr int64_t kInputs = WinogradJob::kInputs;
constexpr int64_t kPlanes = kInputs * kInputs;
constexpr int64_t kTaps = 3;

int64_t tiles_along(int64_t outputs) { return ceil_div(outputs, kOutputs); }

/// Evaluates three taps as a polynomial at 0, 1, -1, 2, -2 and infinity, with the factors of the
/// inverse.
std::array<double, kInputs> at_points(double a, double b, double c) {
  return {
      a / 4, -(a + b + c) / 6, -(a - b + c) / 6, (a + 2 * b + 4 * c) / 24, (a - 2 * b + 4 * c) / 24,
      c};
}

/// F(4x4, 3x3): 36 products in place of 144, as 36 matrix products over a few tiles at a time.
class Winograd final : public ConvMethod {
 public:
  Winograd(const ConvGeometry& given, const FloatFilter& filter, const FloatKernels& kernels)
      : ConvMethod("float32 Winograd", given, kWord),
        kernels_(kernels),
        min_(filter.min),
        max_(filter.max),
        panels_(panels_of(given.out_channels, kernels.dense)),
        in_step_(round_up(given.in_channels, kernels.dense.lanes) * kWord),
        out_step_(round_up(given.out_channels, kernels.dense.lanes) * kWord) {
    const ConvGeometry& g = geometry;
    part_starts.clear();
    for (const Panel& panel : panels_) part_starts.push_back(panel.first);
    part_starts.push_back(g.out_channels);
    packed_ =
        interned<AlignedBytes>(packing_key(*this, filter, kernels), [&] { return pack(filter); });
    for (int64_t tile = 0; tile < kMostTiles; ++tile) windows_.push_back(tile * in_step_);
    weight_bytes = packed_->size();
    row_multiple = kOutputs;
    most_rows = kOutputs * ceil_div(2 * kMostTiles, tiles_along(g.out_width));
    scratch_bytes = kPlanes * (plane_step(in_step_) + plane_step(out_step_) + in_step_);
    nanoseconds = static_cast<double>(output_pixels(g) * g.in_channels * g.out_channels * 3) /
                  kFloatMacsPerNanosecond;
  }

  void compute(const Band& band) const override {
    const int64_t tiles = tiles_along(band.rows) * tiles_along(geometry.out_width);
    const int64_t rounds = ceil_div(tiles, kMostTiles);
    uint8_t* inputs = band.scratch;
    uint8_t* sums = inputs + kPlanes * plane_step(in_step_);
    uint8_t* patch = sums + kPlanes * plane_step(out_step_);
    for (int64_t round = 0; round < rounds; ++round) {
      const int64_t first = tiles * round / rounds;
      const int64_t count = tiles * (round + 1) / rounds - first;
      for (int64_t i = 0; i < count; ++i) spread(band, first + i, patch, inputs + i * in_step_);
      multiply(band, inputs, count, sums);
      for (int64_t i = 0; i < count; ++i) collect(band, first + i, sums + i * out_step_);
    }
  }

 private:
  static constexpr int64_t kMostTiles = 30;

  /// The spare line keeps planes from falling into the same sets of the cache.
  static int64_t plane_step(int64_t tile_step) { return kMostTiles * tile_step + kCacheLine; }

  /// The offset is in floats. A row of biases and one of zeros come first.
  int64_t first_weight(int64_t plane, const Panel& panel) const {
    return (2 + plane * geometry.in_channels) * out_step_ / kWord +
           panel.first * geometry.in_channels;
  }

  std::shared_ptr<AlignedBytes> pack(const FloatFilter& filter) const {
    const int64_t depth = geometry.in_channels;
    auto packed = std::make_shared<AlignedBytes>((2 + kPlanes * depth) * out_step_);
    const std::span<const float> weights = filter.weights.numbers();
    std::ranges::copy(filter.bias, packed->as<float>());
    for (const Panel& panel : panels_) {
      for (int64_t i = 0; i < depth * panel.channels; ++i) {
        const int64_t input = i / panel.channels;
        const int64_t c = i % panel.channels;
        const float* w = &weights[(panel.first + c) * kTaps * kTaps * depth + input];
        std::array<double, kInputs> rows[kTaps];
        for (auto& row : rows) {
          const int64_t tap = (&row - rows) * kTaps;
          row = at_points(w[tap * depth], w[(tap + 1) * depth], w[(tap + 2) * depth]);
        }
        for (int64_t x = 0; x < kInputs; ++x) {
          const auto column = at_points(rows[0][x], rows[1][x], rows[2][x]);
          for (int64_t y = 0; y < kInputs; ++y)
            packed->as<float>()[first_weight(y * kInputs + x, panel) + input * panel.padded + c] =
                static_cast<float>(column[y]);
        }
      }
    }
    return packed;
  }

  void spread(const Band& band, int64_t tile, uint8_t* patch, uint8_t* to) const {
    const ConvGeometry& g = geometry;
    const int64_t top = band.first_row + tile / tiles_along(g.out_width) * kOutputs - g.pad_top;
    const int64_t left = tile % tiles_along(g.out_width) * kOutputs - g.pad_left;
    const int64_t pixel = g.in_channels * kWord;
    const auto at = [&](int64_t y, int64_t x) { return band.input + (y * g.in_width + x) * pixel; };
    WinogradJob job{patch, to, kInputs * pixel, pixel, plane_step(in_step_), g.in_channels};
    if (top >= 0 && left >= 0 && top + kInputs <= g.in_height && left + kInputs <= g.in_width) {
      job.from = at(top, left);
      job.row_step = g.in_width * pixel;
      return kernels_.to_winograd(job);
    }
    std::memset(patch, 0, kPlanes * pixel);
    const int64_t first = std::max<int64_t>(left, 0);
    const int64_t end = std::min<int64_t>(left + kInputs, g.in_width);
    for (int64_t y = std::max<int64_t>(top, 0);
         first < end && y < std::min<int64_t>(top + kInputs, g.in_height); ++y) {
      std::memcpy(patch + ((y - top) * kInputs + first - left) * pixel, at(y, first),
                  (end - first) * pixel);
    }
    kernels_.to_winograd(job);
  }

  void multiply(const Band& band, const uint8_t* inputs, int64_t tiles, uint8_t* sums) const {
    const Run run{0, geometry.in_channels};
    for (int64_t plane = 0; plane < kPlanes; ++plane) {
      for (int64_t part = band.first_part; part < band.end_part; ++part) {
        const Panel& panel = panels_[part];
        const uint8_t* weights = packed_->data() + first_weight(plane, panel) * kWord;
        kernels_.dense.run({.input = inputs + plane * plane_step(in_step_),
                            .windows = windows_.data(),
                            .pixels = tiles,
                            .runs = &run,
                            .run_count = 1,
                            .weights = weights,
                            .start = packed_->data() + out_step_,
                            .channels = panel.padded,
                            .output = sums + plane * plane_step(out_step_) + panel.first * kWord,
                            .output_step = out_step_,
                            .upcoming = weights + panel.padded * geometry.in_channels * kWord,
                            .upcoming_step = kCacheLine});
      }
    }
  }

  void collect(const Band& band, int64_t tile, const uint8_t* sums) const {
    const int64_t top = tile / tiles_along(geometry.out_width) * kOutputs;
    const int64_t left = tile % tiles_along(geometry.out_width) * kOutputs;
    const int64_t first = part_starts[band.first_part];
    kernels_.from_winograd(
        {sums + first * kWord, band.output + top * row_step() + left * pixel_step() + first * kWord,
         row_step(), pixel_step(), plane_step(out_step_), part_starts[band.end_part] - first,
         std::min(kOutputs, band.rows - top), std::min(kOutputs, geometry.out_width - left),
         packed_->data() + first * kWord, min_, max_});
  }

  const FloatKernels& kernels_;
  float min_, max_;
  std::vector<Panel> panels_;
  int64_t in_step_, out_step_;  ///< The steps from tile to tile within a plane.
  std::shared_ptr<const AlignedBytes> packed_;
  std::vector<int64_t> windows_;
};

/// Costs are in multiply-adds. The choice does not depend on the instruction set, so that all of
/// them round alike.
bool is_faster(const ConvGeometry& g) {
  // The transformed weights are four times as large, and come from main memory.
  constexpr int64_t kMostWeightBytes = 10 << 20;
  constexpr int64_t kTilesPerFetch = 12;
  constexpr int64_t kTransform = 450;
  const int64_t inputs = g.in_channels;
  const int64_t outputs = round_up(g.out_channels, 8);
  if (inputs < 8 || kPlanes * inputs * outputs * kWord > kMostWeightBytes) return false;
  const int64_t tiles = tiles_along(g.out_height) * tiles_along(g.out_width);
  const int64_t work = (tiles + kTilesPerFetch) * kPlanes * inputs * outputs +
                       tiles * kTransform * (round_up(inputs, 8) + outputs);
  return 5 * work < 4 * output_pixels(g) * kTaps * kTaps * inputs * outputs;
}

}  // namespace

std::unique_ptr<ConvMethod> make_winograd(const ConvGeometry& g, const FloatFilter& filter,
                                          const FloatKernels& kernels) {
  const bool applies = filter.groups == 1 && g.kernel_height == kTaps && g.kernel_width == kTaps &&
                       std::max({g.stride_y, g.stride_x, g.dilation_y, g.dilation_x}) == 1;
  if (!applies || !is_faster(g)) return nullptr;
  return std::make_unique<Winograd>(g, filter, kernels);
}

}  // namespace tg::kernels
