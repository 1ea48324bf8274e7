#pragma once

#include <vector>

#include "kernels/convolution.hpp"

namespace tg::kernels {

/// Some rows of the output, for some parts of its channels.
struct Band {
  const uint8_t* input;  ///< Points to the start of the whole image.
  uint8_t* output;       ///< Points to channel 0 of the band's first row.
  int64_t first_row, rows;
  int64_t first_part, end_part;
  uint8_t* scratch;
};

/// An algorithm for a convolution, with the weights in the form that it needs.
class ConvMethod {
 public:
  virtual ~ConvMethod() = default;
  virtual void compute(const Band& band) const = 0;

  int64_t parts() const { return std::ssize(part_starts) - 1; }
  int64_t pixel_step() const { return geometry.out_pixel_step * output_bytes; }
  int64_t row_step() const { return geometry.out_row_step * output_bytes; }

  std::string_view name;
  /// The geometry has its output steps filled in. A dense method sees a single row, or all pixels
  /// of a pointwise convolution, as a column, so that bands can divide them.
  ConvGeometry geometry;
  int output_bytes;                  ///< The bytes of an output element.
  std::vector<int64_t> part_starts;  ///< The first channel of each part, and the end.
  int64_t most_rows = 1;             ///< The most rows in a band.
  int64_t row_multiple = 1;          ///< Each band starts at a multiple of this many rows.
  int64_t scratch_bytes = 0;
  int64_t weight_bytes = 0;
  double nanoseconds = 0;  ///< The rough time on one thread.

 protected:
  ConvMethod(std::string_view method, const ConvGeometry& given, int element_bytes);

  /// Sets most_rows so that a band's input and output stay in the cache while the weights pass over
  /// them, and yet amortise that pass. `input_bytes` is the size of an input element.
  void size_bands(int input_bytes);
};

/// The input channels that one output channel reads.
inline int filter_depth(const ConvGeometry& g) { return g.depthwise ? 1 : g.in_channels; }

/// The weights of one output channel.
inline int64_t filter_size(const ConvGeometry& g) {
  return int64_t{g.kernel_height} * g.kernel_width * filter_depth(g);
}

inline int64_t output_pixels(const ConvGeometry& g) { return int64_t{g.out_height} * g.out_width; }

/// The input rows, padding included, that `rows` output rows read.
inline int64_t padded_rows(const ConvGeometry& g, int64_t rows) {
  return (rows - 1) * g.stride_y + int64_t{g.kernel_height - 1} * g.dilation_y + 1;
}

inline int64_t padded_width(const ConvGeometry& g) {
  return int64_t{g.out_width - 1} * g.stride_x + int64_t{g.kernel_width - 1} * g.dilation_x + 1;
}

/// Whether any window reaches outside the input, or some input comes before the first window.
inline bool is_padded(const ConvGeometry& g) {
  return g.pad_top != 0 || g.pad_left != 0 || padded_rows(g, g.out_height) > g.in_height ||
         padded_width(g) > g.in_width;
}

inline bool is_pointwise(const ConvGeometry& g) {
  return g.kernel_height == 1 && g.kernel_width == 1 && !g.depthwise && !is_padded(g) &&
         g.in_height == g.out_height && g.in_width == g.out_width;
}

/// Whether huge strides or dilations would make a padded copy out of proportion to the layer.
bool is_mostly_padding(const ConvGeometry& g);

}  // namespace tg::kernels
