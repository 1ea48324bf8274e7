#include "graph/ops/resize.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "base/math.hpp"
#include "compiler/lower/constraints.hpp"
#include "compiler/lower/operators.hpp"
#include "compiler/schedule/forms.hpp"

namespace tg::compiler {
namespace {

/// The input that each output copies along one axis; empty if that changes nothing.
Shape nearest_indices(ops::Resize resize, int64_t inputs, int64_t outputs) {
  if (inputs == outputs) return {};
  resize.mode = ops::Resize::Mode::Nearest;
  resize.height = outputs;
  resize.width = 1;
  return moved_indices(resize, {1, inputs, 1, 1});
}

bool doubles(const Shape& indices, int64_t inputs) {
  int64_t output = 0;
  return std::ssize(indices) == 2 * inputs &&
         std::all_of(indices.begin(), indices.end(),
                     [&](int64_t index) { return index == output++ / 2; });
}

void nearest(Emitter& e, const ops::Resize& resize, const View& in, const View& out) {
  const Shape rows = nearest_indices(resize, in.shape[0], out.shape[0]);
  const Shape columns = nearest_indices(resize, in.shape[1], out.shape[1]);
  // An NPU that resizes is not known to upscale as well.
  if (e.lowerer.abilities.resizes || !doubles(rows, in.shape[0]) || !doubles(columns, in.shape[1]))
    return pick(e, in, {rows, columns}, out);
  Matrix matrix;
  matrix.kind = Matrix::Kind::Sum;
  matrix.upscale = Matrix::Upscale::Nearest;
  matrix.input = in.map();
  matrix.output = out.map();
  e.emit(std::move(matrix), Finish::scaled({}, Rounding::HalfUp));
}

/// Linear resizing along one axis. Outputs `factor` apart mix neighbouring inputs in the same
/// proportion, so each such phase is a convolution over the input with its edges repeated.
class LinearAxis {
 public:
  LinearAxis(const ops::Resize& resize, int64_t inputs, int64_t outputs)
      : outputs_(outputs),
        factor_(
            linear_resize_factor(inputs, outputs, resize.grid == ops::Resize::Grid::AlignCorners)),
        centred_(resize.grid == ops::Resize::Grid::HalfPixel && factor_ > 1) {
    // With one input, factor 1 and as many copies of it as there are outputs do the job.
    const int64_t count = inputs == 1 ? outputs : inputs + (factor_ > 1 ? 2 : 0);
    for (int64_t i = 0; i < count && count != inputs; ++i)
      padded_.push_back(std::clamp<int64_t>(i - 1, 0, inputs - 1));
  }

  struct Phase {
    KernelAxis window;
    std::vector<int16_t> taps;  ///< They add up to a power of two.
  };

  /// The source of each position of the padded input; empty if there is no padding.
  const Shape& padded() const { return padded_; }
  int64_t phases() const { return factor_; }
  /// Whether outputs lie on the inputs, and half way between them.
  bool has_midpoints() const { return factor_ == 2 && !centred_; }
  /// The same positions, for an NPU that resizes by itself.
  Resampling resampling() const {
    return centred_ ? Resampling{2 * factor_, 2, 1 - factor_} : Resampling{factor_};
  }
  View outputs_of(const View& out, size_t axis, int64_t phase) const {
    return out.slice(axis, phase, ceil_div(outputs_ - phase, factor_), factor_);
  }

  Phase phase(int64_t index) const {
    if (factor_ == 1) return {{}, {1}};
    // The position of the phase's first output in the padded input, in units of 1 / whole.
    const int64_t whole = centred_ ? 2 * factor_ : factor_;
    const int64_t position = whole + (centred_ ? 2 * index + 1 - factor_ : index);
    const auto far = static_cast<int16_t>(position % whole);
    return {{2, 1, 1, -(position / whole)}, {static_cast<int16_t>(whole - far), far}};
  }

 private:
  int64_t outputs_;
  int64_t factor_;
  bool centred_;
  Shape padded_;
};

/// For axes that have midpoints. A window that ends in the padding averages the edge alone.
void average_doubled(Emitter& e, const View& in, const View& out) {
  e.method = "as an average over its doubled input";
  Matrix matrix;
  matrix.kind = Matrix::Kind::Average;
  matrix.upscale = Matrix::Upscale::Nearest;
  matrix.y = {.taps = 2, .pad_after = out.shape[0] + 1 - 2 * in.shape[0]};
  matrix.x = {.taps = 2, .pad_after = out.shape[1] + 1 - 2 * in.shape[1]};
  matrix.input = in.map();
  matrix.output = out.map();
  Finish finish = kHalfUp;
  sum_unless_padded(matrix, finish.stage);
  e.emit(std::move(matrix), finish);
}

void linear_by_phases(Emitter& e, const LinearAxis& down, const LinearAxis& across, const View& in,
                      const View& out) {
  e.method = "as a depthwise convolution for each output phase";
  Shape shape = in.shape;
  if (!down.padded().empty()) shape[0] = std::ssize(down.padded());
  if (!across.padded().empty()) shape[1] = std::ssize(across.padded());
  const View padded = e.temporary(in.type, shape);
  pick(e, in, {down.padded(), across.padded()}, padded);
  for (int64_t row = 0; row < down.phases(); ++row) {
    for (int64_t column = 0; column < across.phases(); ++column) {
      const LinearAxis::Phase y = down.phase(row);
      const LinearAxis::Phase x = across.phase(column);
      std::vector<int16_t> taps;
      int64_t total = 0;
      for (const int16_t a : y.taps) {
        for (const int16_t b : x.taps) total += taps.emplace_back(a * b);
      }
      Sliding sliding{Matrix::Kind::Depthwise, y.window, x.window};
      if (is_float(in.type)) {
        // Eighths and their products are exact in both 16-bit types.
        std::vector<float> shares(taps.begin(), taps.end());
        for (float& share : shares) share /= static_cast<float>(total);
        taps = half_weights(shares, in.type);
      }
      sliding.weights = uniform_weights(taps, in.shape[2], reciprocal(total));
      slide(e, sliding, padded, across.outputs_of(down.outputs_of(out, 0, row), 1, column));
    }
  }
}

void linear(Emitter& e, const ops::Resize& resize, const View& in, const View& out) {
  const LinearAxis down(resize, in.shape[0], out.shape[0]);
  const LinearAxis across(resize, in.shape[1], out.shape[1]);
  if (down.phases() == 1 && across.phases() == 1)
    return pick(e, in, {down.padded(), across.padded()}, out);
  const auto by_phases = [&] { linear_by_phases(e, down, across, in, out); };
  if (e.lowerer.abilities.resizes || is_float(in.type) || !down.has_midpoints() ||
      !across.has_midpoints())
    return by_phases();
  e.cheapest({by_phases, [&] { average_doubled(e, in, out); }});
}

/// Finds a ratio and an offset with which an NPU's nearest inputs are those of the operator.
std::optional<Resampling> nearest_resampling(const ops::Resize& resize, int64_t inputs,
                                             int64_t outputs) {
  constexpr int64_t kMostNumerator = 2048;
  constexpr int64_t kMostStep = 16;
  const Shape indices = nearest_indices(resize, inputs, outputs);
  if (indices.empty()) return Resampling{};
  if (inputs == 1) return Resampling{std::min(outputs, kMostNumerator)};
  const int64_t ends = resize.grid == ops::Resize::Grid::AlignCorners && outputs > 1 ? 1 : 0;
  const int64_t common = std::gcd(inputs - ends, outputs - ends);
  Resampling axis{2 * (outputs - ends) / common, 2 * (inputs - ends) / common};
  if (axis.numerator > kMostNumerator || axis.denominator >= kMostStep * axis.numerator)
    return std::nullopt;
  const auto gives_indices = [&] {
    const Resampling rounded{axis.numerator, axis.denominator, axis.offset + axis.numerator / 2};
    int64_t output = 0;
    return std::ranges::all_of(indices, [&](int64_t index) {
      return index == std::clamp<int64_t>(rounded.input_before(output++), 0, inputs - 1);
    });
  };
  // Centres that meet, corners that meet, and positions that are rounded down.
  for (const int64_t offset :
       {(axis.denominator - axis.numerator) / 2, int64_t{0}, -axis.numerator / 2}) {
    axis.offset = offset;
    if (offset < axis.numerator && gives_indices()) return axis;
  }
  return std::nullopt;
}

/// The NPU's own resize, if it has one that gives the operator's results.
std::optional<Matrix> as_one_kernel(const ops::Resize& resize, const View& in, const View& out) {
  Matrix matrix;
  matrix.input = in.map();
  matrix.output = out.map();
  matrix.stage = Finish::scaled({}, Rounding::HalfAway).stage;
  if (resize.mode == ops::Resize::Mode::Nearest || in.shape[0] * in.shape[1] == 1) {
    const auto rows = nearest_resampling(resize, in.shape[0], out.shape[0]);
    const auto columns = nearest_resampling(resize, in.shape[1], out.shape[1]);
    if (!rows || !columns) return std::nullopt;
    matrix.kind = Matrix::Kind::Nearest;
    matrix.resampling_y = *rows;
    matrix.resampling_x = *columns;
    return matrix;
  }
  matrix.kind = Matrix::Kind::Bilinear;
  matrix.resampling_y = LinearAxis(resize, in.shape[0], out.shape[0]).resampling();
  matrix.resampling_x = LinearAxis(resize, in.shape[1], out.shape[1]).resampling();
  matrix.stage.scale.shift = std::countr_zero(
      static_cast<uint64_t>(matrix.resampling_y.numerator * matrix.resampling_x.numerator));
  return matrix;
}

}  // namespace

void lower_resize(Emitter& e) {
  const auto& resize = *e.node.as<ops::Resize>();
  e.for_each_image(e.input_type().shape[0], [&](int64_t image) {
    const View in = e.input().raw().at(image);
    const View out = e.output().raw().at(image);
    const auto in_steps = [&] {
      (resize.mode == ops::Resize::Mode::Nearest ? nearest : linear)(e, resize, in, out);
    };
    const std::optional<Matrix> kernel =
        e.lowerer.abilities.resizes ? as_one_kernel(resize, in, out) : std::nullopt;
    if (!kernel) return in_steps();
    const auto at_once = [&] { e.emit(*kernel, {kernel->stage}); };
    const bool has_steps =
        resize.mode == ops::Resize::Mode::Nearest ||
        std::max(LinearAxis(resize, in.shape[0], out.shape[0]).phases(),
                 LinearAxis(resize, in.shape[1], out.shape[1]).phases()) <= kMostResizePhases;
    has_steps ? e.cheapest({at_once, in_steps}) : at_once();
  });
}

}  // namespace tg::compiler
