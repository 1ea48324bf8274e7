#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "kernels/workers.hpp"

namespace tg::kernels {

/// Sizes, strides and dilations are at least 1. Taps outside the input, on any side, count as real
/// zero. A depthwise convolution has in_channels == out_channels.
struct ConvGeometry {
  int in_height, in_width, in_channels;
  int out_height, out_width, out_channels;
  int kernel_height, kernel_width;
  int stride_y = 1, stride_x = 1;
  int dilation_y = 1, dilation_x = 1;
  int pad_top = 0, pad_left = 0;
  bool depthwise = false;
  /// These steps are in elements, for an output that is part of a larger tensor. Otherwise they are
  /// 0.
  int64_t out_pixel_step = 0, out_row_step = 0;
};

/// Results that have just been computed, and are still in the cache.
struct Results {
  uint8_t* data;
  int64_t pixel_step;  ///< The step is in bytes.
  int64_t first_pixel, pixels;
  int64_t first_channel, channels;
};

/// An epilogue may change the results in place. It needs an output whose rows follow each other
/// without a gap.
using Epilogue = std::optional<FunctionRef<const Results&>>;

class ConvMethod;

/// A convolution of one image, with its weights packed. Results do not depend on the thread count.
class Convolution {
 public:
  /// The method's name, such as "int8 depthwise".
  std::string_view name() const;
  int64_t scratch_bytes() const;

  /// Tensors are channels last, at any alignment, and must not overlap. Nothing past their ends is
  /// read or written. It allocates only if the workers have too little scratch memory.
  void run(const uint8_t* input, uint8_t* output, Workers& workers, Epilogue epilogue = {}) const;

 protected:
  Convolution() = default;

  std::shared_ptr<const ConvMethod> method_;

  friend class ConvPair;
};

/// A depthwise convolution and the pointwise one after it, a few rows at a time, so that the tensor
/// between them stays in the cache.
class ConvPair {
 public:
  /// Gives nothing unless the two are such a pair, and run faster together.
  static std::optional<ConvPair> of(const Convolution& first, const Convolution& second);

  int64_t scratch_bytes() const;
  void run(const uint8_t* input, uint8_t* output, Workers& workers, Epilogue after_first = {},
           Epilogue after_second = {}) const;

 private:
  std::shared_ptr<const ConvMethod> first_, second_;
  int64_t most_rows_ = 0;
  int64_t between_bytes_ = 0;
};

}  // namespace tg::kernels
