#include "base/math.hpp"
#include "kernels/float_methods.hpp"

namespace tg::kernels {
namespace {

/// Reads the input where it lies, and leaves out the taps that meet padding.
class FloatDepthwise final : public ConvMethod {
 public:
  FloatDepthwise(const ConvGeometry& given, const FloatFilter& filter, const FloatKernels& kernels)
      : ConvMethod("float32 depthwise", given, kWord),
        kernels_(kernels),
        min_(filter.min),
        max_(filter.max),
        packed_((1 + filter_size(given)) * given.out_channels * kWord) {
    const ConvGeometry& g = geometry;
    const int64_t taps = filter_size(g);
    std::ranges::copy(filter.bias, packed_.as<float>());
    const std::span<const float> weights = filter.weights.numbers();
    for (int64_t i = 0; i < std::ssize(weights); ++i)
      packed_.as<float>()[(1 + i % taps) * g.out_channels + i / taps] = weights[i];

    const int64_t pixel = g.in_channels * kWord;
    slides_ = (g.kernel_width == 3 || g.kernel_width == 5) && g.stride_x <= 2 && g.dilation_x == 1;
    if (slides_)
      row_lines_.push_back(
          {-g.pad_left * pixel, pixel, g.pad_left, int64_t{g.pad_left} + g.in_width});
    for (int64_t x = 0; !slides_ && x < g.kernel_width; ++x) {
      const int64_t start = x * g.dilation_x - g.pad_left;
      const auto reaching = [&](int64_t column) {
        return ceil_div(std::max<int64_t>(column - start, 0), g.stride_x);
      };
      row_lines_.push_back({start * pixel, (1 + x) * pixel, reaching(0), reaching(g.in_width)});
    }
    size_bands(kWord);
    scratch_bytes = g.kernel_height * std::ssize(row_lines_) * int64_t{sizeof(FilterLine)};
    nanoseconds = static_cast<double>(output_pixels(g) * g.out_channels * (taps + 10)) /
                  kFloatMacsPerNanosecond;
  }

  void compute(const Band& band) const override {
    const ConvGeometry& g = geometry;
    const int64_t pixel = g.in_channels * kWord;
    auto* lines = reinterpret_cast<FilterLine*>(band.scratch);
    DepthwiseJob job{.input = band.input,
                     .position_step = slides_ ? pixel : pixel * g.stride_x,
                     .lines = lines,
                     .taps = slides_ ? g.kernel_width : 1,
                     .stride = slides_ ? g.stride_x : 1,
                     .weights = packed_.data(),
                     .weight_step = pixel,
                     .channels = g.out_channels,
                     .width = g.out_width,
                     .output_step = pixel_step(),
                     .min = min_,
                     .max = max_};
    for (int64_t row = 0; row < band.rows; ++row) {
      job.line_count = 0;
      for (int64_t tap = 0; tap < g.kernel_height; ++tap) {
        const int64_t y = (band.first_row + row) * g.stride_y + tap * g.dilation_y - g.pad_top;
        if (y < 0 || y >= g.in_height) continue;
        for (FilterLine line : row_lines_) {
          line.input += y * g.in_width * pixel;
          line.weights += tap * g.kernel_width * pixel;
          lines[job.line_count++] = line;
        }
      }
      job.output = band.output + row * row_step();
      kernels_.depthwise(job);
    }
  }

 private:
  const FloatKernels& kernels_;
  float min_, max_;
  AlignedBytes packed_;
  bool slides_;  ///< Whether the kernel takes a row of taps at once.
  /// The lines for the first rows of the filter and the input.
  std::vector<FilterLine> row_lines_;
};

}  // namespace

std::unique_ptr<ConvMethod> make_float_depthwise(const ConvGeometry& geometry,
                                                 const FloatFilter& filter,
                                                 const FloatKernels& kernels) {
  // This bound keeps an instruction set with fused multiply-add from passing work to one without.
  constexpr int kFewestChannels = 8;
  if (geometry.out_channels < kFewestChannels) return nullptr;
  return std::make_unique<FloatDepthwise>(
      geometry, filter, geometry.out_channels < kernels.dense.lanes ? *kernels.narrower : kernels);
}

}  // namespace tg::kernels
