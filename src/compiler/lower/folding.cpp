// Convolutions with few channels or long strides, rearranged so that they fill the array. Zeros
// take the place of the taps that this adds, so the results stay the same.
#include <algorithm>
#include <set>

#include "base/math.hpp"
#include "compiler/lower/operators.hpp"

namespace tg::compiler {
namespace {

constexpr int64_t kMostFoldedChannels = 1024;

int64_t floor_div(int64_t a, int64_t b) { return a >= 0 ? a / b : -ceil_div(-a, b); }

/// One axis of a convolution whose input has `inputs` positions folded into each pixel, and whose
/// output has `outputs`.
class FoldedAxis {
 public:
  /// Nothing is folded.
  explicit FoldedAxis(const KernelAxis& axis) : source_(axis), folded_(axis) {}
  FoldedAxis(const KernelAxis& axis, int64_t outputs_per_pixel)
      : inputs(axis.stride * outputs_per_pixel), outputs(outputs_per_pixel), source_(axis) {
    const int64_t first = floor_div(-axis.pad_before, inputs);
    const int64_t last = floor_div(position(outputs - 1, axis.taps - 1), inputs);
    folded_ = inputs == 1 ? axis : KernelAxis{last - first + 1, 1, 1, -first};
  }

  const KernelAxis& window() const { return folded_; }
  /// Where a tap of one of a pixel's outputs goes: its new tap, and its place within that pixel.
  std::pair<int64_t, int64_t> place(int64_t output, int64_t tap) const {
    if (inputs == 1) return {tap, 0};
    const int64_t from_first = position(output, tap) + folded_.pad_before * inputs;
    return {from_first / inputs, from_first % inputs};
  }

  int64_t inputs = 1;
  int64_t outputs = 1;

 private:
  int64_t position(int64_t output, int64_t tap) const {
    return output * source_.stride + tap * source_.dilation - source_.pad_before;
  }

  KernelAxis source_;
  KernelAxis folded_;
};

/// The weights for a window of `rows` by `columns` over pixels that hold `depth` channels, with
/// `copies` outputs for each one of `conv`. `target` says where the channels of a tap go.
template <class Target>
std::shared_ptr<const Weights> rearranged(const Sliding& conv, int64_t copies, int64_t rows,
                                          int64_t columns, int64_t depth, const Target& target) {
  const Weights& source = *conv.weights;
  const int64_t outputs = std::ssize(source.bias);
  const int64_t channels = std::ssize(source.values) / (outputs * conv.y.taps * conv.x.taps);
  Weights weights{std::vector<int16_t>(copies * outputs * rows * columns * depth)};
  for (int64_t copy = 0; copy < copies; ++copy) {
    weights.bias.insert(weights.bias.end(), source.bias.begin(), source.bias.end());
    weights.scales.insert(weights.scales.end(), source.scales.begin(), source.scales.end());
    const int16_t* from = source.values.data();
    for (int64_t output = copy * outputs; output < (copy + 1) * outputs; ++output) {
      for (int64_t tap = 0; tap < conv.y.taps * conv.x.taps; ++tap, from += channels) {
        const Extent to = target(copy, tap / conv.x.taps, tap % conv.x.taps);
        std::copy_n(from, channels,
                    &weights.values[((output * rows + to.height) * columns + to.width) * depth +
                                    to.channels * channels]);
      }
    }
  }
  return std::make_shared<const Weights>(std::move(weights));
}

bool joins_pixels(const View& view) {
  return view.strides[1] == view.shape[2] * byte_width(view.type);
}

/// Runs of `count` adjacent pixels as single pixels.
View with_wider_pixels(View view, int64_t count) {
  view.shape = {view.shape[0], view.shape[1] / count, view.shape[2] * count};
  view.strides[1] *= count;
  return view;
}

/// Space to depth. Along the width it is only another view of the input; rows take copies.
void fold(Emitter& e, const Sliding& conv, const FoldedAxis& y, const FoldedAxis& x, View in,
          const View& out) {
  const Shape whole{round_up(in.shape[0], y.inputs), round_up(in.shape[1], x.inputs), in.shape[2]};
  if (in.shape != whole || !joins_pixels(in)) {
    const View padded = e.temporary(in.type, whole, in.zero_point);
    pad_with(e, in, {0, 0, 0}, in.zero_point, padded);
    in = padded;
  }
  in = with_wider_pixels(in, x.inputs);
  const int64_t run = in.shape[2];
  if (y.inputs > 1) {
    const int64_t rows = in.shape[0] / y.inputs;
    const View deep = e.temporary(in.type, {rows, in.shape[1], y.inputs * run}, in.zero_point);
    for (int64_t row = 0; row < y.inputs; ++row)
      e.copy(in.slice(0, row, rows, y.inputs).raw(), deep.slice(2, row * run, run).raw());
    in = deep;
  }
  Sliding folded{Matrix::Kind::Conv, y.window(), x.window(), conv.finish};
  folded.weights = rearranged(conv, x.outputs, folded.y.taps, folded.x.taps, y.inputs * run,
                              [&](int64_t copy, int64_t row, int64_t column) {
                                const auto [tap_y, within_y] = y.place(0, row);
                                const auto [tap_x, within_x] = x.place(copy, column);
                                return Extent{tap_y, tap_x, within_y * x.inputs + within_x};
                              });
  slide(e, folded, in, with_wider_pixels(out, x.outputs));
  e.method = "with neighbouring pixels folded into its channels";
}

/// A first convolution only gathers, for each output column, the pixels under `rows` rows of the
/// window into one. The second then has a window of one column. `rows` is 1, or a multiple of the
/// stride; where gathered pixels then overlap, the second window is dilated.
void gather(Emitter& e, const Sliding& conv, int64_t rows, const View& in, const View& out) {
  const int64_t channels = in.shape[2];
  const int64_t depth = rows * conv.x.taps * channels;
  Weights picks{std::vector<int16_t>(depth * depth), std::vector<int64_t>(depth),
                std::vector<Scale>(depth)};
  for (int64_t i = 0; i < depth; ++i) picks.values[i * depth + i] = 1;
  const int64_t stride = rows == 1 ? 1 : conv.y.stride;
  // Each gathered pixel that has a real row in it must be made.
  const int64_t skipped = ceil_div(std::max<int64_t>(conv.y.pad_before + 1 - rows, 0), stride);
  const int64_t pad = conv.y.pad_before - skipped * stride;
  const KernelAxis down =
      rows == 1 ? conv.y : KernelAxis{ceil_div(conv.y.taps, rows), 1, rows / stride, skipped};
  const int64_t height =
      std::min(ceil_div(in.shape[0] + pad, stride),
               (out.shape[0] - 1) * down.stride + down.reach() - down.pad_before);
  const View gathered = e.temporary(in.type, {height, out.shape[1], depth}, in.zero_point);
  slide(e,
        {Matrix::Kind::Conv,
         {rows, stride, 1, pad},
         conv.x,
         Finish::scaled({}),
         std::make_shared<const Weights>(std::move(picks))},
        in, gathered);
  const auto weights = rearranged(conv, 1, down.taps, 1, depth, [&](int64_t, int64_t y, int64_t x) {
    return Extent{y / rows, 0, y % rows * conv.x.taps + x};
  });
  slide(e, {Matrix::Kind::Conv, down, {}, conv.finish, weights}, gathered, out);
  e.method = "with the columns of its window gathered into channels";
}

/// Whether the NPU would read an input from the arena once for each window that a pixel is in.
bool rereads_input(const Emitter& e, const Sliding& conv, const View& in) {
  return e.lowerer.rereads_windows(in.shape[2]) && e.input_is_from_outside && joins_pixels(in) &&
         conv.y.taps * conv.x.taps >= 2 * conv.y.stride * conv.x.stride;
}

}  // namespace

void convolve(Emitter& e, const Sliding& conv, const View& source, const View& out) {
  const View in = rereads_input(e, conv, source) ? e.fetched(source) : source;
  std::vector<std::function<void()>> alternatives{[&] { slide(e, conv, in, out); }};
  const int64_t channels = in.shape[2];
  const int64_t step = e.lowerer.abilities.folded_channels;
  const bool has_long_stride = std::max(conv.y.stride, conv.x.stride) > e.limits.stride;
  const bool is_narrow = std::min(channels, out.shape[2]) < step;
  // Windows that lie in the padding alone are left as they are.
  const auto is_usual = [](const KernelAxis& axis) {
    return axis.pad_before >= 0 && axis.pad_before < axis.reach();
  };
  if ((!is_narrow && !has_long_stride) || !is_usual(conv.y) || !is_usual(conv.x) ||
      conv.finish.stage.has_narrow_sums)
    return alternatives[0]();

  for (const int64_t outputs : {1, 2, 4, 8}) {
    const FoldedAxis x(conv.x, outputs);
    if (outputs > 1 &&
        (out.shape[1] % outputs != 0 || !joins_pixels(out) || outputs * out.shape[2] > 8 * step)) {
      break;
    }
    for (const FoldedAxis& y : {FoldedAxis(conv.y), FoldedAxis(conv.y, 1)}) {
      const int64_t pixels = y.inputs * x.inputs;
      if (pixels > 1 && pixels * channels <= kMostFoldedChannels)
        alternatives.emplace_back([&, y, x] { fold(e, conv, y, x, in, out); });
      if (conv.y.stride == 1) break;
    }
  }
  for (const int64_t rows : std::set{int64_t{1}, conv.y.stride, 2 * conv.y.stride}) {
    const bool overlaps = rows > conv.y.stride;
    const bool fits = conv.x.taps > 1 && rows * conv.x.taps * channels <= 4 * step &&
                      (rows == 1 || conv.y.dilation == 1) &&
                      (!overlaps || (e.limits.dilation > 1 && rows < conv.y.taps &&
                                     round_up(conv.y.taps, rows) <= e.limits.kernel_height));
    if (fits && !has_long_stride && !is_float(in.type))
      alternatives.emplace_back([&, rows] { gather(e, conv, rows, in, out); });
  }
  e.cheapest(alternatives);
}

}  // namespace tg::compiler
