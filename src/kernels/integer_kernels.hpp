#pragma once

#include "base/dtype.hpp"
#include "kernels/block_job.hpp"
#include "kernels/dense_job.hpp"
#include "kernels/line_job.hpp"

// The integer loops of one instruction set. Steps and offsets are in bytes.
namespace tg::kernels {

/// Turns the sums of 16 neighbouring channels into results, in unsigned arithmetic that wraps:
///
///     high   = the upper half of (sum << lift) * multiplier + addend, read as signed
///     result = ((high - (sum < negative_below)) >> shift) + offset
///
/// Sums are made to lie in [0, 2^31), and the addend holds the bias and the rounding. The addend of
/// channel c is at [c % 2][c / 2], as widening multiplications take every other lane.
struct alignas(64) Requantiser {
  static constexpr int kChannels = 16;

  uint32_t multiplier[kChannels];
  uint64_t addend[2][kChannels / 2];
  int32_t shift[kChannels];
  int32_t lift[kChannels];
  int32_t negative_below[kChannels];
  int32_t offset[kChannels];
};

/// Which terms of the Requantiser's formula any channel needs.
struct RequantiserParts {
  bool lifts = false;
  bool has_negatives = false;
  bool has_offsets = false;
};

/// Turns rows of 32-bit sums into rows of results. The kernel may read one vector past the sums.
struct FinishJob {
  const uint8_t* sums;
  int64_t sums_step;
  uint8_t* output;
  int64_t output_step;
  int64_t rows, count;
  /// I8, U8, I16 or I32; with `scales`, I8, U8 or F32. For U8, results and the clamp are less 128.
  DType type;
  int32_t min, max;

  const Requantiser* requantisers;
  RequantiserParts parts;

  /// If given, the result is sum * scale + shift within the real clamp; for integers, rounded to
  /// even and plus the zero point. Both arrays are padded to whole vectors.
  const float* scales;
  const float* shifts;
  float real_min, real_max;
  int32_t zero_point;
};

/// A row of a depthwise convolution, as `pixels` groups of `channels` sums each. Pixels are taken
/// kDepthwisePixels at a time and channels in whole vectors, so input and sums need that slack.
struct DepthwiseDotJob {
  const uint8_t* input;  ///< A word for each channel, which holds several rows.
  int64_t pixel_step;
  const int64_t* taps;
  int64_t tap_count;
  /// Each vector of channels has its initial sums, and then each tap's words.
  const uint8_t* weights;
  int64_t pixels, channels;
  uint8_t* sums;
};
inline constexpr int kDepthwisePixels = 4;

/// Sums of products of bytes, or of int16. `flip` is xor-ed onto 8-bit inputs, which are then read
/// as unsigned unless `takes_signed`. Weights are signed.
struct DotKernels {
  int elements;  ///< The elements in a word.
  bool takes_signed;
  DenseKernel dense;
  void (*depthwise)(const DepthwiseDotJob& job);
  /// Copies `count` inputs of `bytes` each into elements.
  void (*stage)(const uint8_t* from, int bytes, uint8_t flip, int64_t count, uint8_t* to);
  /// Makes `count` words, each from one input of each of `elements` rows. It may write up to 4
  /// vectors too many.
  void (*zip)(const uint8_t* const* rows, int bytes, uint8_t flip, int64_t count, uint8_t* to);
};

/// An operator on two 8-bit tensors. Operands are xor-ed with their flips and read as unsigned;
/// results are signed, and are xor-ed with theirs after the clamp.
struct ByteArithmetic {
  enum class Kind : uint8_t { Add, Sub, Mul };

  Kind kind;
  uint8_t flips[3];
  int32_t min, max;
  /// With floats as ONNX has it: the operands less their zero points and times their scales, the
  /// result divided by its scale and rounded to even.
  bool is_real;
  int32_t zero_points[3];
  float scales[3];
  /// Otherwise Add and Sub take each operand through a requantiser, and Mul takes off their zero
  /// points. The third requantiser gets the result plus `raise`.
  Requantiser requantisers[3];
  RequantiserParts parts[3];
  int32_t raise;
};

/// Picks bytes within a row: the 16 that start at `to` gain those at `from` + picks[i], or nothing
/// where the pick is negative. The pieces for one `to` follow each other.
struct BytePick {
  static constexpr int kBytes = 16;

  int8_t picks[kBytes];
  int32_t from, to;
};

struct IntegerKernels {
  DotKernels words;
  /// These kernels are twice as fast as `words`. They are null if the processor lacks the
  /// instructions.
  const DotKernels* bytes;
  void (*finish)(const FinishJob& job);

  void (*arithmetic)(const ByteArithmetic& formula, const Lines& lines);
  void (*copy)(const Lines& lines);
  void (*look_up)(const uint8_t* table, const Lines& lines);
  void (*pick)(const BytePick* pieces, int64_t piece_count, const Lines& lines);
  /// output[i * rows + r] = a[r][i], for elements of 1 or 4 bytes and rows of output_row_step.
  void (*transpose)(int element_bytes, const Lines& lines);
  /// Bytes are compared after an xor with `flip`, as signed; so is the clamp.
  void (*max_pool)(const PoolJob& job, uint8_t flip, int8_t min, int8_t max);
  /// Gives int32 sums of the bytes, xor-ed with `flip` and read as unsigned.
  void (*sum_pool)(const PoolJob& job, uint8_t flip);
  /// Gives the first index of each line's largest byte, in `index_bytes` bytes. Lines must be
  /// shorter than 2^23.
  void (*arg_max)(const Lines& lines, uint8_t flip, int index_bytes);
  /// Weights are in 1024ths.
  void (*blend_signed_bytes)(const BlendJob<int64_t>& job);
  BlockKernels blocks;
};

// Each is defined in the folder of its instruction set.
extern const IntegerKernels kPortableIntegers;
extern const IntegerKernels kAvx2Integers;
extern const IntegerKernels kAvxVnniIntegers;
extern const IntegerKernels kAvx512Integers;
extern const IntegerKernels kAvx512VnniIntegers;
extern const IntegerKernels kNeonIntegers;
extern const IntegerKernels kNeonDotIntegers;

}  // namespace tg::kernels
