#pragma once

#include <cstdint>

// The matrix product behind dense convolutions, fully connected layers, Winograd and attention. It
// works in words of four bytes: a float, two int16 or four int8, each with a 32-bit sum.
namespace tg::kernels {

inline constexpr int64_t kWord = 4;

/// Adjacent words of a window.
struct Run {
  int64_t offset;  ///< The offset from the window's start, in bytes.
  int64_t words;
};

/// Some pixels times one panel of output channels. Inputs and outputs may lie at any alignment.
struct DenseJob {
  const uint8_t* input;
  const int64_t* windows;  ///< Where each pixel's window starts, in bytes from `input`.
  int64_t pixels;
  const Run* runs;
  int64_t run_count;
  /// Each word of the runs has a word of weights for each channel, padded to whole vectors.
  const uint8_t* weights;
  /// The initial sums, padded as the weights are. If it is null, the sums in the output are
  /// continued.
  const uint8_t* start;
  int64_t channels;
  uint8_t* output;
  int64_t output_step;  ///< The bytes from one pixel to the next.

  /// The weights that come next, which the kernel prefetches.
  const uint8_t* upcoming = nullptr;
  int64_t upcoming_step = 0;  ///< The bytes to prefetch for each word that a tile of pixels takes.

  /// Float sums are clamped. NaN stays NaN.
  float min = -__builtin_inff();
  float max = __builtin_inff();

  /// Integer sums gain window_sums[pixel] * weight_offsets[channel], if given. They are written
  /// as whole vectors, pixel after pixel.
  const int32_t* window_sums = nullptr;
  const int32_t* weight_offsets = nullptr;
};

struct DenseKernel {
  int lanes;
  int panel_vectors;  ///< The most vectors in a panel.
  int tile_pixels;    ///< The pixels that share each load of the widest panel's weights.
  void (*run)(const DenseJob& job);
};

}  // namespace tg::kernels
