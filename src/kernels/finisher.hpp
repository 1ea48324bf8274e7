#pragma once

#include "kernels/integer_conv.hpp"

namespace tg::kernels {

/// The output stage of an integer convolution whose sums have 32 bits.
class Finisher {
 public:
  /// A multiple of this many pixels fills the vectors best.
  static constexpr int64_t kPixels = 24;

  /// Gives nothing unless the output stage is exact for every input.
  static std::optional<Finisher> of(const ConvArithmetic& arithmetic,
                                    std::span<const int16_t> weights, int64_t channels,
                                    const IntegerKernels& kernels);

  /// Gives the initial value of a channel's sum, for inputs whose zero point is `zero_point`.
  int32_t start(int64_t channel, int32_t zero_point) const;

  /// `sums` are dense, for `count` channels from `first`, which is a multiple of 16. `output`
  /// points to channel `first`.
  void run(const uint8_t* sums, int64_t pixels, int64_t first, int64_t count, uint8_t* output,
           int64_t pixel_step) const;

 private:
  const IntegerKernels* kernels_ = nullptr;
  int64_t channels_ = 0;
  int64_t merged_ = 1;  ///< This many whole pixels are treated as one row, to fill the vectors.
  FinishJob job_{};
  std::vector<int64_t> weight_sums_;
  std::vector<int64_t> least_sums_;
  // The requantisers cover the channels of `merged_` pixels.
  std::vector<Requantiser> requantisers_;
  std::vector<float> scales_, shifts_;
};

}  // namespace tg::kernels
