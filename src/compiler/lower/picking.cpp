// Moving single channels with copies wastes most of the array and of every burst. Convolutions
// whose weights are ones and zeros move whole pixels.
#include <algorithm>
#include <numeric>

#include "compiler/lower/operators.hpp"
#include "graph/ops/transpose.hpp"

namespace tg::compiler {
namespace {

constexpr int64_t kMostPickedChannels = 512;
/// A matrix is transposed by this method if one of its sides is no longer than this.
constexpr int64_t kShortSide = 64;

using Alternatives = std::vector<std::function<void()>>;

bool can_convolve(const View& in) { return !is_float(in.type) && byte_width(in.type) <= 2; }

/// out[..., i] is element sources[i] of a window of `rows` pixels, one above the other.
void pick_from_window(Emitter& e, const View& in, int64_t rows, const Shape& sources,
                      const View& out) {
  const int64_t zero_point = std::ranges::min(sources) < 0 ? out.zero_point : 0;
  convolve(e,
           {.y = {rows},
            .finish = Finish::scaled({}),
            .weights = picking_weights(sources, rows * in.shape[2])},
           in.with_zero_point(zero_point), out.with_zero_point(zero_point));
  e.method = "as a convolution that picks channels";
}

/// For `in` of [batch, rows, columns], in groups of a few elements of the long side.
void add_matrix_transposes(Emitter& e, const View& in, const View& out,
                           Alternatives& alternatives) {
  const int64_t batch = in.shape[0];
  const int64_t rows = in.shape[1];
  const int64_t columns = in.shape[2];
  const auto suits = [&](int64_t short_side, int64_t long_side, int64_t group) {
    return can_convolve(in) && batch <= kShortSide && short_side <= kShortSide &&
           long_side % group == 0 && long_side / group <= e.limits.extent;
  };
  for (const int64_t group : {4, 8, 16}) {
    if (suits(rows, columns, group)) {
      alternatives.emplace_back([=, &e] {
        Shape sources;
        for (int64_t i = 0; i < group * rows; ++i) sources.push_back(i % rows * group + i / rows);
        for (int64_t image = 0; image < batch; ++image) {
          pick_from_window(e, in.at(image).reshaped({rows, columns / group, group}), rows, sources,
                           out.at(image).reshaped({1, columns / group, group * rows}));
        }
      });
    }
    if (!suits(columns * batch, rows, group)) continue;
    alternatives.emplace_back([=, &e] {
      for (int64_t line = 0; line < batch * columns; ++line) {
        Shape sources;
        for (int64_t i = 0; i < group; ++i) sources.push_back(i * columns + line % columns);
        pick_from_window(
            e, in.at(line / columns).reshaped({1, rows / group, group * columns}), 1, sources,
            out.at(line / columns).at(line % columns).reshaped({1, rows / group, group}));
      }
    });
  }
}

void add_channel_pick(Emitter& e, const View& in, const Shape& sources, const View& out,
                      Alternatives& alternatives) {
  const int64_t channels = in.shape.back();
  const int64_t width = in.shape.size() > 1 ? in.shape.end()[-2] : 1;
  const int64_t height = element_count(in.shape) / channels / width;
  if (std::max(channels, std::ssize(sources)) > kMostPickedChannels ||
      std::max(height, width) > e.limits.extent || !can_convolve(in)) {
    return;
  }
  alternatives.emplace_back([=, &e] {
    pick_from_window(e, in.reshaped({height, width, channels}), 1, sources,
                     out.reshaped({height, width, std::ssize(sources)}));
  });
}

}  // namespace

std::shared_ptr<const Weights> picking_weights(const Shape& sources, int64_t window) {
  const int64_t count = std::ssize(sources);
  Weights ones{std::vector<int16_t>(count * window), std::vector<int64_t>(count),
               std::vector<Scale>(count)};
  for (int64_t i = 0; i < count; ++i) {
    if (sources[i] >= 0) ones.values[i * window + sources[i]] = 1;
  }
  return std::make_shared<const Weights>(std::move(ones));
}

void pick_channels(Emitter& e, const View& in, const Shape& sources, const View& out,
                   const std::function<void()>& copy) {
  Alternatives alternatives{copy};
  add_channel_pick(e, in, sources, out, alternatives);
  e.cheapest(alternatives);
}

void lower_transpose(Emitter& e) {
  const Shape& order = e.node.as<ops::Transpose>()->order;
  const View in = e.input();
  const View out = e.output();
  Alternatives alternatives{[&] { e.copy(in.raw().transposed(order), out.raw()); }};
  int64_t kept = 0;
  while (kept < std::ssize(order) && order[kept] == kept) ++kept;
  if (kept == std::ssize(order)) return alternatives[0]();
  const auto span = [&](int64_t first, int64_t end) {
    return element_count({in.shape.begin() + first, in.shape.begin() + end});
  };
  ops::Transpose within;
  for (int64_t axis = kept; axis < std::ssize(order); ++axis)
    within.order.push_back(order[axis] - kept);

  // The axes from the first that moves can count as the channels of a pixel.
  if (const int64_t channels = span(kept, std::ssize(order)); channels <= kMostPickedChannels) {
    Shape shape(in.shape.begin(), in.shape.begin() + kept);
    shape.push_back(channels);
    add_channel_pick(e, in.reshaped(shape),
                     moved_indices(within, {in.shape.begin() + kept, in.shape.end()}),
                     out.reshaped(shape), alternatives);
  }
  Shape rotation(within.order.size());
  std::iota(rotation.begin(), rotation.end(), 0);
  std::rotate(rotation.begin(), rotation.begin() + within.order[0], rotation.end());
  if (within.order == rotation) {
    const int64_t batch = span(0, kept);
    const int64_t rows = span(kept, order[kept]);
    const int64_t columns = span(order[kept], std::ssize(order));
    add_matrix_transposes(e, in.reshaped({batch, rows, columns}),
                          out.reshaped({batch, columns, rows}), alternatives);
  }
  e.cheapest(alternatives);
}

}  // namespace tg::compiler
