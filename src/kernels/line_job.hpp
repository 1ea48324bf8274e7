#pragma once

#include <cstdint>

#include "base/neighbours.hpp"

// What kernels of several types have in common. Tensors may lie at any alignment, and nothing past
// their ends is touched. Steps are in bytes.
namespace tg::kernels {

/// `rows` lines of `count` elements each, for an elementwise function of `a`, or of `a` and `b`.
/// The output may be one of the operands if its elements have the same size.
struct Lines {
  struct Operand {
    const uint8_t* data = nullptr;
    int64_t row_step = 0;
    /// One element is broadcast along its whole line. This needs a function of two operands.
    bool is_single = false;
  };

  Operand a;
  Operand b;
  uint8_t* output;
  int64_t output_row_step;
  int64_t rows;
  int64_t count;
};

/// Neighbouring output pixels whose windows have the same rows and columns, at least one of each.
struct PoolJob {
  const uint8_t* input;  ///< The first pixel of the first window.
  int64_t rows, row_step;
  int64_t columns, column_step;
  int64_t pixels, pixel_step;
  int64_t channels;
  uint8_t* output;  ///< The output is dense.
};

/// One output row of a linear resize.
template <class Weight>
struct BlendJob {
  const uint8_t* image;
  int64_t in_width, out_width, channels;
  Neighbours<Weight> row;
  const Neighbours<Weight>* columns;
  uint8_t* scratch;  ///< The scratch has room for two input rows of words, and one vector.
  uint8_t* output;
};

}  // namespace tg::kernels
