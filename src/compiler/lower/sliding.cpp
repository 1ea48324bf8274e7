#include <algorithm>
#include <utility>

#include "base/half.hpp"
#include "compiler/lower/operators.hpp"
#include "compiler/schedule/forms.hpp"

namespace tg::compiler {
namespace {

/// The outputs that one instruction gives along an axis, and the inputs that it reads.
struct Piece {
  int64_t first_output;
  int64_t outputs;
  int64_t first_input;
  KernelAxis axis;
};

Piece piece(KernelAxis axis, int64_t first_output, int64_t outputs, int64_t inputs) {
  const int64_t start = first_output * axis.stride - axis.pad_before;
  if (outputs == 1) axis.stride = 1;
  axis.pad_before = std::max<int64_t>(-start, 0);
  axis.pad_after =
      std::max<int64_t>(start + (outputs - 1) * axis.stride + axis.reach() - inputs, 0);
  return {first_output, outputs, std::max<int64_t>(start, 0), axis};
}

std::vector<Piece> pieces(const KernelAxis& axis, int64_t outputs, int64_t inputs,
                          const Limits& limits) {
  if (axis.stride <= limits.stride) return {piece(axis, 0, outputs, inputs)};
  std::vector<Piece> singles;
  for (int64_t output = 0; output < outputs; ++output)
    singles.push_back(piece(axis, output, 1, inputs));
  return singles;
}

/// The NPU pads only so that each window keeps a real element. Beyond that, pads a copy.
View pad_in_memory_if_needed(Emitter& e, Sliding& sliding, const View& in, const View& out) {
  Shape before(3);
  Shape shape = in.shape;
  for (const auto& [index, axis] : {std::pair(0, &sliding.y), std::pair(1, &sliding.x)}) {
    const KernelAxis used = piece(*axis, 0, out.shape[index], in.shape[index]).axis;
    if (std::max(used.pad_before, used.pad_after) <= std::min(axis->reach() - 1, e.limits.padding))
      continue;
    before[index] = used.pad_before;
    shape[index] += used.pad_before + used.pad_after;
    axis->pad_before -= used.pad_before;
  }
  if (shape == in.shape) return in;
  View padded = e.temporary(in.type, shape, in.zero_point);
  pad_with(e, in, before, in.zero_point, padded);
  return padded;
}

/// For multipliers that are too long for their kernel: it gives plain int32 sums, and a second one
/// scales them.
void slide_and_rescale(Emitter& e, Sliding sliding, const View& in, const View& out) {
  Weights unscaled = *sliding.weights;
  const std::vector<Scale> scales =
      std::exchange(unscaled.scales, std::vector<Scale>(unscaled.bias.size()));
  Finish finish = std::exchange(sliding.finish, Finish::scaled({}));
  sliding.weights = std::make_shared<const Weights>(std::move(unscaled));
  const View sums = e.temporary(DType::I32, out.shape);
  slide(e, sliding, in, sums);
  if (std::ranges::count(scales, scales[0]) == std::ssize(scales)) {
    finish.stage.scale = {1, scales[0].shift};
    return e.binary(Vector::Kind::Mul, sums, e.number(scales[0].multiplier), out, finish);
  }
  Matrix load;
  load.kind = Matrix::Kind::Load;
  load.loads_accumulators = true;
  load.addend = sums.map();
  load.output = out.map();
  e.emit(load, finish,
         std::make_shared<const Weights>(Weights{{}, std::vector<int64_t>(scales.size()), scales}));
}

/// Along the axes from `first_axis` on, computes the outputs of a stride that the NPU has, and
/// keeps those that are wanted.
void slide_densely(Emitter& e, Sliding sliding, size_t first_axis, const View& in,
                   const View& out) {
  Shape shape = out.shape;
  Shape steps{1, 1};
  for (size_t index = first_axis; index < steps.size(); ++index) {
    int64_t& stride = (index == 0 ? sliding.y : sliding.x).stride;
    int64_t shorter = std::min(stride, e.limits.stride);
    while (stride % shorter != 0) --shorter;
    steps[index] = std::exchange(stride, shorter) / shorter;
    shape[index] = (shape[index] - 1) * steps[index] + 1;
  }
  const View all = e.temporary(out.type, shape, out.zero_point);
  slide(e, sliding, in, all);
  e.copy(all.raw().slice(0, 0, out.shape[0], steps[0]).slice(1, 0, out.shape[1], steps[1]),
         out.raw());
  e.method = "with a shorter stride, and a slice";
}

}  // namespace

std::vector<std::function<void()>> sliding_alternatives(Emitter& e, const Sliding& sliding,
                                                        const View& in, const View& out) {
  std::vector<std::function<void()>> alternatives{[=, &e] { slide(e, sliding, in, out); }};
  for (const size_t axis : {0, 1}) {
    if ((axis == 0 ? sliding.y : sliding.x).stride > e.limits.stride && out.shape[axis] > 1)
      alternatives.emplace_back([=, &e] { slide_densely(e, sliding, axis, in, out); });
  }
  return alternatives;
}

std::shared_ptr<const Weights> uniform_weights(std::span<const int16_t> taps, int64_t channels,
                                               Scale scale) {
  Weights weights{{}, std::vector<int64_t>(channels), std::vector<Scale>(channels, scale)};
  for (int64_t channel = 0; channel < channels; ++channel)
    weights.values.insert(weights.values.end(), taps.begin(), taps.end());
  return std::make_shared<const Weights>(std::move(weights));
}

std::vector<int16_t> half_weights(std::span<const float> reals, DType type) {
  const auto round = type == DType::F16 ? float_to_half : float_to_bfloat;
  std::vector<int16_t> bits;
  bits.reserve(reals.size());
  for (const float real : reals) bits.push_back(static_cast<int16_t>(round(real)));
  return bits;
}

void slide(Emitter& e, const Sliding& given, const View& unpadded, const View& out) {
  const auto is_long = [&](Scale scale) {
    return scale.multiplier > e.lowerer.abilities.most_int16_multiplier;
  };
  if (given.weights && unpadded.type == DType::I16 &&
      std::ranges::any_of(given.weights->scales, is_long))
    return slide_and_rescale(e, given, unpadded, out);
  Sliding sliding = given;
  const View in = pad_in_memory_if_needed(e, sliding, unpadded, out);
  if ((sliding.y.stride > e.limits.stride && out.shape[0] > 1) ||
      (sliding.x.stride > e.limits.stride && out.shape[1] > 1)) {
    e.method = "as a kernel for each output row or column, for its long stride";
  }
  for (const Piece& rows : pieces(sliding.y, out.shape[0], in.shape[0], e.limits)) {
    for (const Piece& columns : pieces(sliding.x, out.shape[1], in.shape[1], e.limits)) {
      Matrix matrix;
      matrix.kind = sliding.kind;
      matrix.y = rows.axis;
      matrix.x = columns.axis;
      matrix.output = out.slice(0, rows.first_output, rows.outputs)
                          .slice(1, columns.first_output, columns.outputs)
                          .map();
      const Extent read = matrix.input_pixels();
      matrix.input = in.slice(0, rows.first_input, read.height)
                         .slice(1, columns.first_input, read.width)
                         .map();
      Finish finish = sliding.finish;
      sum_unless_padded(matrix, finish.stage);
      e.emit(std::move(matrix), finish, sliding.weights);
    }
  }
}

}  // namespace tg::compiler
