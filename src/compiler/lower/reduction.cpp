// Means, sums, maxima and minima along axes. Inputs are [outer, count, inner], and outputs
// [outer, 1, inner].
#include <algorithm>

#include "compiler/lower/constraints.hpp"
#include "compiler/lower/operators.hpp"
#include "compiler/lower/tables.hpp"
#include "graph/ops/reduce.hpp"

namespace tg::compiler {
namespace {

using Lowerings = std::vector<std::function<void()>>;
/// Gives the kernel for a window of that height and width, over so many channels.
using WindowKernel = std::function<Sliding(int64_t, int64_t, int64_t)>;

/// The window lies along the width. If that leaves one output pixel, it may also stand upright
/// over pixels of fewer channels, which fill the array better.
void add_windows(Emitter& e, const WindowKernel& kernel, const View& in, const View& out,
                 Lowerings& alternatives) {
  const int64_t count = in.shape[1];
  const int64_t inner = in.shape[2];
  alternatives.emplace_back([=, &e] { slide(e, kernel(1, count, inner), in, out); });
  if (in.shape[0] > 1 || count > e.limits.kernel_height) return;
  for (const int64_t channels : {kBrickChannels, 2 * kBrickChannels}) {
    if (inner <= channels || inner % channels != 0) continue;
    alternatives.emplace_back([=, &e] {
      slide(e, kernel(count, 1, channels), in.reshaped({count, inner / channels, channels}),
            out.reshaped({1, inner / channels, channels}));
    });
  }
}

/// How many neighbours along a long axis may count as one wider pixel; 1 if that is no use.
int64_t neighbours_to_join(const Emitter& e, const View& in) {
  constexpr int64_t kLong = 32;
  const int64_t count = in.shape[1];
  for (int64_t joined = 2; count >= kLong && joined < count; ++joined) {
    if (joined * in.shape[2] > e.limits.extent) break;
    if (count % joined == 0 && joined * joined >= count) return joined;
  }
  return 1;
}

/// Writes numbers that are in the opposite order. Doing so twice gives the first ones.
void reverse_order(Emitter& e, const View& in, const View& out) {
  if (is_float(in.type)) return e.binary(Vector::Kind::Mul, in, e.constant(in.type, {}, -1), out);
  if (byte_width(in.type) > 1)
    return e.binary(Vector::Kind::Sub, e.constant(in.type, {}, -1), in, out);
  // A neighbouring kernel can apply a table.
  const Tensor entries = every_value({in.type});
  std::ranges::reverse(*entries.storage);
  e.copy(in, out, e.table(in.type, entries));
}

/// Compares the two halves of the channels, which may overlap, until `left` remain. `in` and `out`
/// are images.
void halve_channels(Emitter& e, Matrix::Kind kind, View in, int64_t left, const View& out) {
  while (in.shape[2] > left) {
    const int64_t half = (in.shape[2] + 1) / 2;
    const View next = half == 1 ? out : e.temporary(in.type, {in.shape[0], in.shape[1], half});
    e.binary(kind == Matrix::Kind::Max ? Vector::Kind::Max : Vector::Kind::Min,
             in.slice(2, 0, half), in.slice(2, in.shape[2] - half, half), next);
    in = next;
  }
  // With one channel each, the rest wastes most of the array.
  for (int64_t row = 0; row < in.shape[0] && in.shape[2] > 1; ++row) {
    slide(e, {kind, {}, {in.shape[2]}}, in.slice(0, row, 1).transposed({1, 2, 0}),
          out.slice(0, row, 1).transposed({1, 2, 0}));
  }
}

void pool_extremes(Emitter& e, Matrix::Kind kind, const View& in, const View& out);

/// `in` and `out` are images, the second of one channel.
void channel_extremes(Emitter& e, Matrix::Kind kind, const View& in, const View& out) {
  const int64_t channels = in.shape[2];
  const int64_t pixels = in.shape[0] * in.shape[1];
  if (channels == 1) return e.copy(in, out);
  Lowerings alternatives;
  for (const int64_t left : {channels, int64_t{1}, int64_t{8}}) {
    if (alternatives.empty() || left < channels)
      alternatives.emplace_back([&, left] { halve_channels(e, kind, in, left, out); });
  }
  if (e.lowerer.abilities.transposes_outputs && in.shape[0] == 1 && pixels > 1) {
    alternatives.emplace_back([&] {
      const View turned = e.temporary(in.type, {1, channels, pixels});
      e.copy(in.transposed({0, 2, 1}), turned);
      pool_extremes(e, kind, turned, out.reshaped({1, 1, pixels}));
    });
  }
  e.cheapest(alternatives);
}

/// Neither view has a zero point.
void pool_extremes(Emitter& e, Matrix::Kind kind, const View& in, const View& out) {
  const int64_t outer = in.shape[0];
  const int64_t count = in.shape[1];
  const int64_t inner = in.shape[2];
  if (inner == 1)
    return channel_extremes(e, kind, in.reshaped({1, outer, count}), out.reshaped({1, outer, 1}));
  const auto kernel = [=](int64_t height, int64_t width, int64_t) {
    return Sliding{kind, {height}, {width}};
  };
  Lowerings alternatives;
  add_windows(e, kernel, in, out, alternatives);
  if (const int64_t joined = outer == 1 ? neighbours_to_join(e, in) : 1; joined > 1) {
    alternatives.emplace_back([&, joined] {
      const View partial = e.temporary(in.type, {1, 1, joined * inner});
      Lowerings first;
      add_windows(e, kernel, in.reshaped({1, count / joined, joined * inner}), partial, first);
      e.cheapest(first);
      slide(e, kernel(1, joined, inner), partial.reshaped({1, joined, inner}), out);
    });
  }
  e.cheapest(alternatives);
}

/// `in` is [outer, count, inner, last], of which the second and the last axis are reduced.
void lower_extremes(Emitter& e, Matrix::Kind kind, const View& in, const View& out) {
  if (kind == Matrix::Kind::Min && !e.lowerer.abilities.pools_minima) {
    const View reversed = e.temporary(in.type, e.input_type().shape);
    const View maxima = e.temporary(in.type, out.shape);
    reverse_order(e, in.reshaped(reversed.shape), reversed);
    lower_extremes(e, Matrix::Kind::Max, reversed.reshaped(in.shape), maxima);
    reverse_order(e, maxima, out);
    e.method = "as the maximum of its numbers in reverse order";
    return;
  }
  const int64_t outer = in.shape[0];
  const int64_t inner = in.shape[2];
  const int64_t last = in.shape[3];
  const View rows = in.reshaped({outer, in.shape[1], inner * last});
  if (last == 1) return pool_extremes(e, kind, rows, out);
  const View partial = e.temporary(in.type, {outer, 1, inner * last});
  pool_extremes(e, kind, rows, partial);
  pool_extremes(e, kind, partial.reshaped({outer * inner, last, 1}),
                out.reshaped({outer * inner, 1, 1}));
}

/// The plain int32 sums, in parts if they are long.
View wide_sums(Emitter& e, const View& in) {
  const int64_t taps = most_sum_taps(e.limits);
  const auto kernel = [](int64_t height, int64_t width, int64_t channels) {
    return window_sum(height, width, channels, {});
  };
  const Shape shape{in.shape[0], 1, in.shape[2]};
  if (in.shape[1] <= taps) {
    View sums = e.temporary(DType::I32, shape);
    Lowerings alternatives;
    add_windows(e, kernel, in, sums, alternatives);
    e.cheapest(alternatives);
    return sums;
  }
  const Sliding full = kernel(1, taps, in.shape[2]);
  std::optional<View> total;
  for (int64_t first = 0; first < in.shape[1]; first += taps) {
    const int64_t count = std::min(taps, in.shape[1] - first);
    const View part = e.temporary(DType::I32, shape);
    slide(e, count == taps ? full : kernel(1, count, in.shape[2]), in.slice(1, first, count), part);
    total = total ? e.wide(Vector::Kind::Add, *total, part) : part;
  }
  return *total;
}

/// `in` is as for lower_extremes().
void sum_in_two_steps(Emitter& e, const View& in, Scale scale, const View& out) {
  const int64_t outer = in.shape[0];
  const int64_t inner = in.shape[2];
  const View partial = wide_sums(e, in.reshaped({outer, in.shape[1], inner * in.shape[3]}));
  const View sums = e.temporary(DType::I32, {outer, inner, 1});
  slide(e, {Matrix::Kind::ChannelSum}, partial.reshaped({outer, inner, in.shape[3]}), sums);
  e.rescale_wide(sums, scale, out.reshaped(sums.shape));
}

void sum_channels_by_convolution(Emitter& e, const View& in, Scale scale, const View& out) {
  const Shape& shape = e.input_type().shape;
  const int64_t pixels = in.shape[0];
  const int64_t count = in.shape[1];
  // An image keeps its rows apart, so that it may stay NHCWB16.
  const int64_t width = shape.size() > 1 && shape.back() == count ? shape.end()[-2] : pixels;
  const auto ones = uniform_weights(std::vector<int16_t>(count, 1), 1, scale);
  convolve(e, {.finish = Finish::scaled({}), .weights = ones},
           in.reshaped({pixels / width, width, count}), out.reshaped({pixels / width, width, 1}));
  e.method = "as a convolution of ones";
}

/// Adds the windows for sums that one kernel can hold.
void add_whole_sums(Emitter& e, const WindowKernel& kernel, const View& in, const View& out,
                    Lowerings& alternatives) {
  const Shape& shape = e.input_type().shape;
  const int64_t images = in.shape[0];
  if (shape.size() != 4 || shape != Shape{images, shape[1], shape[2], in.shape[2]} ||
      (images > 1 && !e.parts_images(shape)) || shape[1] > e.limits.kernel_height)
    return add_windows(e, kernel, in, out, alternatives);
  // A sum over a whole image keeps the rows apart, so that the image may stay NHCWB16.
  alternatives.emplace_back([=, &e] {
    const Sliding sum = kernel(shape[1], shape[2], shape[3]);
    e.for_each_image(
        images, [&](int64_t image) { slide(e, sum, e.input().at(image), out.slice(0, image, 1)); });
  });
}

void lower_integer_sums(Emitter& e, const ops::Reduce& reduce, const View& parts, const View& out) {
  const Scale scale = ops::reduce_scale(reduce, e.input_type(), e.output_type());
  e.method = "as a depthwise convolution of ones";
  if (parts.shape[3] > 1) return sum_in_two_steps(e, parts, scale, out);
  const View in = parts.reshaped({parts.shape.begin(), parts.shape.end() - 1});
  const int64_t count = in.shape[1];
  Lowerings alternatives;
  if (count > most_sum_taps(e.limits)) {
    alternatives.emplace_back([&] { e.rescale_wide(wide_sums(e, in), scale, out); });
  } else {
    const auto kernel = [=](int64_t height, int64_t width, int64_t channels) {
      return window_sum(height, width, channels, scale);
    };
    add_whole_sums(e, kernel, in, out, alternatives);
    if (in.type == DType::I8 && out.type == DType::I8) {
      // A pool need not wait for weights, each of which would meet only one pixel.
      const auto pool = [=, &e](int64_t height, int64_t width, int64_t) {
        e.method = "as a pool that scales its sums";
        return Sliding{Matrix::Kind::Sum, {height}, {width}, Finish::scaled(scale)};
      };
      add_whole_sums(e, pool, in, out, alternatives);
    }
    if (in.shape[2] == 1)
      alternatives.emplace_back([&] { sum_channels_by_convolution(e, in, scale, out); });
  }
  if (const int64_t joined = in.shape[2] == 1 ? neighbours_to_join(e, in) : 1; joined > 1) {
    alternatives.emplace_back([&, joined] {
      sum_in_two_steps(e, in.reshaped({in.shape[0], count / joined, 1, joined}), scale, out);
    });
  }
  e.cheapest(alternatives);
}

/// Only a sum over channels takes int32, so the reduced axes go there first.
void lower_int32_sums(Emitter& e, const View& parts, const View& out) {
  const int64_t outer = parts.shape[0];
  const int64_t inner = parts.shape[2];
  View in = parts;
  if (inner > 1) {
    in = e.temporary(DType::I32, {outer, inner, parts.shape[1], parts.shape[3]});
    e.copy(parts.transposed({0, 2, 1, 3}), in);
  }
  slide(e, {Matrix::Kind::ChannelSum}, in.reshaped({outer, inner, parts.shape[1] * parts.shape[3]}),
        out.reshaped({outer, inner, 1}));
}

void lower_real_sums(Emitter& e, const ops::Reduce& reduce, const View& parts, const View& out) {
  const Matrix::Kind kind =
      reduce.kind == ops::Reduce::Kind::Mean ? Matrix::Kind::Average : Matrix::Kind::Sum;
  const auto kernel = [=](int64_t height, int64_t width, int64_t) {
    return Sliding{kind, {height}, {width}};
  };
  const int64_t outer = parts.shape[0];
  const int64_t inner = parts.shape[2];
  const int64_t last = parts.shape[3];
  const View in = parts.reshaped({outer, parts.shape[1], inner * last});
  if (last == 1) {
    Lowerings alternatives;
    add_whole_sums(e, kernel, in, out, alternatives);
    return e.cheapest(alternatives);
  }
  const View partial = e.temporary(in.type, {outer, 1, inner * last});
  slide(e, kernel(1, in.shape[1], inner * last), in, partial);
  slide(e, kernel(1, last, 1), partial.reshaped({outer * inner, last, 1}),
        out.reshaped({outer * inner, 1, 1}));
}

}  // namespace

View channel_sums(Emitter& e, const View& in) {
  View sums = e.temporary(DType::I32, {in.shape[0], in.shape[1], 1});
  slide(e, {Matrix::Kind::ChannelSum}, in, sums);
  return sums;
}

View channel_maxima(Emitter& e, const View& in) {
  View maxima = e.temporary(in.type, {in.shape[0], in.shape[1], 1});
  channel_extremes(e, Matrix::Kind::Max, in, maxima);
  return maxima;
}

void lower_reduce(Emitter& e) {
  using enum ops::Reduce::Kind;
  const auto& reduce = *e.node.as<ops::Reduce>();
  const View in = e.input().reshaped(reduction_parts(e.input_type().shape, reduce.axes));
  const View out = e.output().reshaped({in.shape[0], 1, in.shape[2]});
  if (reduce.kind == Max) return lower_extremes(e, Matrix::Kind::Max, in.raw(), out.raw());
  if (reduce.kind == Min) return lower_extremes(e, Matrix::Kind::Min, in.raw(), out.raw());
  if (in.type == DType::I32) return lower_int32_sums(e, in, out);
  (is_float(in.type) ? lower_real_sums : lower_integer_sums)(e, reduce, in, out);
}

}  // namespace tg::compiler
