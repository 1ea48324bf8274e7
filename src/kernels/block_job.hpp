#pragma once

#include "base/block_format.hpp"

// Products with matrices that lie in panels, as base/block_format.hpp describes them. Inputs and
// outputs are float32 at any alignment, and steps are in bytes.
namespace tg::kernels {

/// Rows of floats times one panel of floats.
struct PanelJob {
  const uint8_t* input;
  int64_t input_step;
  int64_t rows, depth;
  const uint8_t* weights;
  int64_t weights_step;  ///< The bytes from one column's 32 weights to the next.
  BlockFormat::Element element;
  const uint8_t* bias;  ///< The bias may be null.
  uint8_t* output;
  int64_t output_step;
  int64_t outputs;  ///< The results of each row, which are at most 32.
};

/// One step of a row of inputs, rounded to bytes. A format with groups of 16 uses both entries of
/// the arrays, and the others only the first.
struct RoundedStep {
  int8_t numbers[kStepColumns];
  float scale;
  int32_t starts[2];  ///< What takes off the excess with which the weights are multiplied.
  float sums[2];      ///< The sums of the rounded inputs, which the offsets are multiplied by.
};

/// Rows of rounded inputs times some panels of integers.
struct BlockJob {
  const BlockLayout* layout;
  const uint8_t* matrix;
  int64_t first_panel, end_panel;
  const RoundedStep* input;
  int64_t rows;
  const uint8_t* bias;  ///< The bias may be null.
  uint8_t* output;      ///< Each row has a result for each row of the matrix.
};

struct BlockKernels {
  void (*round)(const BlockLayout& layout, const uint8_t* input, int64_t rows, RoundedStep* to);
  void (*multiply)(const BlockJob& job);
  /// Turns a panel of integers into one of float32.
  void (*widen)(const BlockLayout& layout, const uint8_t* panel, uint8_t* to);
};

}  // namespace tg::kernels
