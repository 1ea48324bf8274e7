#pragma once

#include "deploy/c/function.hpp"
#include "graph/ops/requantisation.hpp"
#include "graph/ops/window.hpp"

namespace tg::c {

/// A struct tg_window, for a kernel of so many rows and columns.
Fields window_fields(const ops::Window& window, const Shape& input, const Shape& output,
                     int64_t height, int64_t width);

/// Weights or a bias: a constant, or else where the code finds them.
struct Parameter {
  Tensor tensor;
  std::string pointer;

  static Parameter of(Layer& layer, size_t input);

  bool is_constant() const { return tensor.storage != nullptr; }
  /// Gives a parameter of that shape, whose elements are those at `start` and `strides`.
  Parameter arranged(Function& function, const Shape& shape, const Shape& strides,
                     int64_t start = 0) const;
  std::string address(Function& function) const;
};

/// One call of the kernels in tg_conv.h or tg_depthwise.h.
struct Convolution {
  /// The types are NHWC. An integer input with a float output gives the plain sums.
  Operand x;
  Operand y;
  /// They are [O, KH, KW, C / groups].
  Parameter weights;
  std::optional<Parameter> bias;
  ops::Window window;
  int64_t groups = 1;
  /// The output's strides, unless it is dense.
  Shape strides;
  ops::Bounds bounds;
  /// One for each channel, or for all, if the output is quantised.
  std::vector<Scale> scales;
  Rounding rounding = Rounding::Double;
};

/// Chooses the fastest kernel that gives the reference's results, and packs the weights for it.
void write_convolution(Function& function, const Convolution& convolution);

}  // namespace tg::c
