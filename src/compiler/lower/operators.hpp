#pragma once

#include "compiler/lower/emitter.hpp"

// The lowering of each operator, and the pieces that several of them share.
namespace tg::compiler {

inline const Finish kHalfUp = Finish::scaled({}, Rounding::HalfUp);

/// A gather by the DMA takes a transfer for each position before its axis.
inline constexpr int64_t kMostIndexedTransfers = 256;
inline constexpr int64_t kMostTransferIndices = UINT16_MAX;

/// Lowers the operators of compiler/lower/constraints.hpp, by the functions below.
void lower_to_integer_kernels(Emitter& e);

void lower_conv(Emitter& e);
void lower_conv_transpose(Emitter& e);
void lower_fully_connected(Emitter& e);
void lower_matmul(Emitter& e);
/// Takes a MatMul on an NPU that has Lowerer::Products.
void lower_product(Emitter& e);
void lower_arg_max(Emitter& e);
void lower_pool(Emitter& e);
void lower_reduce(Emitter& e);
void lower_binary(Emitter& e);
void lower_unary(Emitter& e);
void lower_clamp(Emitter& e);
void lower_convert(Emitter& e);
void lower_rescale(Emitter& e);
void lower_rescaled_binary(Emitter& e);
void lower_table(Emitter& e);
void lower_softmax(Emitter& e);
void lower_normalise(Emitter& e);
void lower_transpose(Emitter& e);
void lower_concat(Emitter& e);
void lower_slice(Emitter& e);
void lower_pad(Emitter& e);
void lower_gather(Emitter& e);
void lower_scatter(Emitter& e);
void lower_resize(Emitter& e);

/// The node's output is finish(kind(a, b)) of its two inputs, or of their stored numbers.
void combine_inputs(Emitter& e, Vector::Kind kind, bool is_raw, const Finish& finish,
                    const OperandScales& scales = {});

/// A kernel that slides over one image, with any stride and padding.
struct Sliding {
  Matrix::Kind kind = Matrix::Kind::Conv;
  /// A negative pad_before skips input. pad_after is ignored: it follows from the output's size.
  KernelAxis y;
  KernelAxis x;
  Finish finish = Finish::scaled({}, Rounding::HalfUp);
  std::shared_ptr<const Weights> weights;
};
void slide(Emitter& e, const Sliding& sliding, const View& in, const View& out);
/// For Emitter::cheapest(): slide(), and for a long stride also shorter ones, which take fewer
/// kernels.
std::vector<std::function<void()>> sliding_alternatives(Emitter& e, const Sliding& sliding,
                                                        const View& in, const View& out);

/// As slide() for a convolution, but with its tensors' pixels folded into channels where that fills
/// the array better.
void convolve(Emitter& e, const Sliding& conv, const View& in, const View& out);

/// Sums over a window of ones, which has the scale and the rounding of a convolution.
Sliding window_sum(int64_t height, int64_t width, int64_t channels, Scale scale);
/// The most taps that such a window may have.
int64_t most_sum_taps(const Limits& limits);

/// The largest of each pixel's channels, in a new tensor. `in` has three axes and no zero point.
View channel_maxima(Emitter& e, const View& in);

/// The sum of each pixel's channels, as int32 in a new tensor. `in` has three axes.
View channel_sums(Emitter& e, const View& in);

/// out = sigmoid16() or tanh16() of the int16 `in`, which is first rescaled with Rounding::HalfUp.
void squash16(Emitter& e, bool is_tanh, Scale scale, const View& in, const View& out);

/// Depthwise weights that give every channel the same taps and scale, and no bias.
std::shared_ptr<const Weights> uniform_weights(std::span<const int16_t> taps, int64_t channels,
                                               Scale scale);

/// Real numbers as the Weights::values of a kernel of that 16-bit type.
std::vector<int16_t> half_weights(std::span<const float> reals, DType type);

/// Weights with which output i is element sources[i] of a window of `window` elements, or
/// zero if that is negative.
std::shared_ptr<const Weights> picking_weights(const Shape& sources, int64_t window);

/// Copies `in` into `out` at `before`, and sets the rest of `out` to the stored number `value`.
void pad_with(Emitter& e, const View& in, const Shape& before, double value, const View& out);

/// out[..., i, ...] = in[..., indices[axis][i], ...] along every axis whose list is not empty.
void pick(Emitter& e, const View& in, const std::vector<Shape>& indices, const View& out);

/// out[..., i] = in[..., sources[i]], both dense: by `copy`, or by a convolution if that is faster.
/// A negative source gives the zero point of `out`.
void pick_channels(Emitter& e, const View& in, const Shape& sources, const View& out,
                   const std::function<void()>& copy);

/// What `op`, which only moves elements, makes of 0, 1, 2, ... in the shape `shape`.
Shape moved_indices(const Op& op, const Shape& shape);

}  // namespace tg::compiler
