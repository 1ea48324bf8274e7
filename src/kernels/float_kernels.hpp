#pragma once

#include "kernels/block_job.hpp"
#include "kernels/dense_job.hpp"
#include "kernels/line_job.hpp"

// The float32 loops of one instruction set. Steps and offsets are in bytes.
namespace tg::kernels {

/// A row of a depthwise filter, or a single tap, over one row of the input.
struct FilterLine {
  int64_t input;    ///< The offset of position 0, which may be padding.
  int64_t weights;  ///< The offset of the first tap's weights.
  int64_t first;    ///< The positions from `first` up to `end` are not padding.
  int64_t end;
};

/// One output row. Pixel x takes, from each line, tap t times position x * stride + t.
struct DepthwiseJob {
  const uint8_t* input;
  int64_t position_step;
  const FilterLine* lines;
  int64_t line_count;
  int taps, stride;         ///< There are 3 or 5 taps with a stride of 1 or 2, or else both are 1.
  const uint8_t* weights;   ///< The biases come first, and then the weights of each tap.
  int64_t weight_step;      ///< The bytes from one tap's weights to the next.
  int64_t channels, width;  ///< The channels fill at least one vector.
  uint8_t* output;
  int64_t output_step;
  float min, max;
};

/// Moves one tile of Winograd's F(4x4, 3x3) between an image and 36 planes of channels.
struct WinogradJob {
  static constexpr int kOutputs = 4;
  static constexpr int kInputs = 6;

  const uint8_t* from;
  uint8_t* to;
  int64_t row_step, pixel_step;  ///< The steps within the image.
  int64_t plane_step;            ///< Planes have room for whole vectors.
  int64_t channels;
  // Only the output transform reads the fields from here on.
  int64_t rows = 0, columns = 0;
  const uint8_t* bias = nullptr;  ///< The bias is padded to whole vectors.
  float min = 0, max = 0;
};

/// The functions up to Silu take one operand, and the rest take two.
enum class FloatFunction : uint8_t {
  Identity,
  Abs,
  Neg,
  Sqrt,
  Rsqrt,
  LeakyRelu,
  HardSigmoid,
  HardSwish,
  Exp,
  Sigmoid,
  Tanh,
  Erf,
  Gelu,
  GeluTanh,
  Silu,
  Add,
  Sub,
  Mul,
  Div,
  Min,
  Max,
  SquaredDifference,
  Prelu,
};

struct FloatFormula {
  FloatFunction function = FloatFunction::Identity;
  float alpha = 0, beta = 0;  ///< The parameters mean what they do in ops::Unary.
  float min = -__builtin_inff(), max = __builtin_inff();
};

/// The mapping between floats and 8-bit numbers.
struct ByteEncoding {
  float scale;
  int32_t zero_point;
  bool is_signed;
  bool ties_to_even = true;
};

/// Average is the Pool operator's, which keeps a negative zero; Mean is the Reduce operator's.
enum class Pooling : uint8_t { Max, Average, Mean, Sum };

struct FloatKernels {
  /// The kernels with the next shorter vectors, which waste fewer lanes on few channels. It may be
  /// null.
  const FloatKernels* narrower;
  DenseKernel dense;
  void (*depthwise)(const DepthwiseJob& job);
  void (*to_winograd)(const WinogradJob& job);
  void (*from_winograd)(const WinogradJob& job);
  /// `channels` is a multiple of the lanes. Each 32 bits of `nibbles` hold 8 successive weights of
  /// a channel, lowest first; the weight is (nibble + least) * scale.
  void (*expand_nibbles)(const uint8_t* nibbles, const float* least, const float* scales,
                         int64_t depth, int64_t channels, uint8_t* weights);

  void (*elementwise)(const FloatFormula& formula, const Lines& lines);
  void (*quantise)(const ByteEncoding& encoding, const Lines& lines);
  void (*dequantise)(const ByteEncoding& encoding, const Lines& lines);
  void (*from_halves)(const Lines& lines);
  void (*to_halves)(const Lines& lines);
  /// Computes the softmax of (`a` * scale + `b`) * `beta` along each line. `beta` is positive, and
  /// `b` may be absent.
  void (*softmax)(const Lines& lines, float scale, float beta);
  void (*layer_norm)(const Lines& lines, const uint8_t* scale, const uint8_t* shift, float epsilon);
  /// Sums are in double precision.
  void (*pool)(const PoolJob& job, Pooling kind, float min, float max);
  void (*blend_floats)(const BlendJob<float>& job);
  void (*blend_unsigned_bytes)(const BlendJob<float>& job);
  void (*panel_product)(const PanelJob& job);
  /// Computes `a` * gain / sqrt(mean(`a` * `a`) + epsilon) along each line.
  void (*rms_norm)(const Lines& lines, float gain, float epsilon);
};

// Each is defined in the folder of its instruction set.
extern const FloatKernels kPortableFloats;
extern const FloatKernels kAvx2Floats;
extern const FloatKernels kAvx512Floats;
extern const FloatKernels kNeonFloats;

}  // namespace tg::kernels
