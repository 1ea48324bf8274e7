#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/bytes.hpp"
#include "kernels/integer_methods.hpp"

namespace tg::kernels {
namespace {

/// sum((x - zero_point) * w) over `count` elements.
template <class T>
int64_t dot(const uint8_t* x, const int16_t* w, int64_t count, int64_t zero_point) {
  // This many products of 16 and 9 bits fit 32 bits, where compilers vectorise well.
  constexpr int64_t kPiece = 256;
  int64_t total = 0;
  for (int64_t first = 0; first < count; first += kPiece) {
    int32_t products = 0;
    int32_t weights = 0;
    for (int64_t i = first, end = std::min(count, first + kPiece); i < end; ++i) {
      products += load<T>(x + i * sizeof(T)) * w[i];
      weights += w[i];
    }
    total += products - zero_point * weights;
  }
  return total;
}

class WideConv final : public ConvMethod {
 public:
  WideConv(const ConvGeometry& given, ConvArithmetic arithmetic, std::span<const int16_t> weights)
      : ConvMethod("scalar integer", given, byte_width(arithmetic.output_type)),
        arithmetic_(std::move(arithmetic)),
        weights_(weights.begin(), weights.end()) {
    size_bands(byte_width(arithmetic_.input_type));
    nanoseconds =
        static_cast<double>(output_pixels(geometry)) * static_cast<double>(weights.size()) / 4;
  }

  void compute(const Band& band) const override {
    const DType type = arithmetic_.input_type;
    const auto sum = type == DType::I8   ? &WideConv::accumulate<int8_t>
                     : type == DType::U8 ? &WideConv::accumulate<uint8_t>
                                         : &WideConv::accumulate<int16_t>;
    for (int64_t row = 0; row < band.rows; ++row) {
      for (int64_t x = 0; x < geometry.out_width; ++x) {
        for (int64_t channel = 0; channel < geometry.out_channels; ++channel) {
          finish((this->*sum)(band.input, band.first_row + row, x, channel), channel,
                 band.output + row * row_step() + x * pixel_step() + channel * output_bytes);
        }
      }
    }
  }

 private:
  void finish(int64_t sum, int64_t channel, uint8_t* to) const {
    const ConvArithmetic& a = arithmetic_;
    int64_t value = 0;
    if (a.real) {
      const float real =
          static_cast<float>(sum) * a.real->scales[channel] + a.real->shifts[channel];
      const float bounded = std::min(std::max(real, a.real->min), a.real->max);
      if (a.output_type == DType::F32) return store(to, bounded);
      value = std::llrint(bounded);
    } else {
      // An int64 bias from a file may be anything, so the addition wraps.
      const auto biased = static_cast<int64_t>(static_cast<uint64_t>(sum) + a.bias[channel]);
      // The clamp comes before the zero point, because a saturated product has no room for it.
      value = std::min(std::max(rescale(biased, a.scale[channel], a.rounding),
                                int64_t{a.min} - a.output_zero_point),
                       int64_t{a.max} - a.output_zero_point);
    }
    value += a.output_zero_point;
    std::memcpy(to, &value, output_bytes);
  }

  template <class T>
  int64_t accumulate(const uint8_t* input, int64_t out_y, int64_t out_x, int64_t channel) const {
    const ConvGeometry& g = geometry;
    const int64_t depth = filter_depth(g);
    const int16_t* filter = weights_.data() + channel * filter_size(g);
    int64_t sum = 0;
    for (int64_t ky = 0; ky < g.kernel_height; ++ky) {
      const int64_t y = out_y * g.stride_y + ky * g.dilation_y - g.pad_top;
      if (y < 0 || y >= g.in_height) continue;
      for (int64_t kx = 0; kx < g.kernel_width; ++kx) {
        const int64_t x = out_x * g.stride_x + kx * g.dilation_x - g.pad_left;
        if (x < 0 || x >= g.in_width) continue;
        const int64_t at = (y * g.in_width + x) * g.in_channels + (g.depthwise ? channel : 0);
        sum += dot<T>(input + at * sizeof(T), filter + (ky * g.kernel_width + kx) * depth, depth,
                      arithmetic_.input_zero_point);
      }
    }
    return sum;
  }

  ConvArithmetic arithmetic_;
  std::vector<int16_t> weights_;
};

}  // namespace

std::unique_ptr<ConvMethod> make_wide_conv(const ConvGeometry& geometry, ConvArithmetic arithmetic,
                                           std::span<const int16_t> weights) {
  return std::make_unique<WideConv>(geometry, std::move(arithmetic), weights);
}

}  // namespace tg::kernels
