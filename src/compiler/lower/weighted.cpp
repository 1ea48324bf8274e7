#include <algorithm>
#include <bit>

#include "base/math.hpp"
#include "compiler/lower/operators.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/requantisation.hpp"

namespace tg::compiler {
namespace {

constexpr int64_t kNoTap = -1;

/// An operator's constants, with the output stage that goes with them.
struct Filter {
  Weights weights;
  int64_t height;
  int64_t width;
  int64_t inputs;
  Finish finish;
};

Weights real_weights(const std::vector<Tensor>& operands) {
  const int64_t outputs = operands[1].type.shape[0];
  Weights weights{
      half_weights(operands[1].reals(), operands[1].type.dtype), {}, std::vector<Scale>(outputs)};
  for (const float bias : operands.size() > 2 ? operands[2].reals() : std::vector<float>(outputs))
    weights.bias.push_back(std::bit_cast<uint32_t>(bias));
  return weights;
}

Filter filter_of(const Emitter& e, const ops::Bounds& bounds) {
  std::vector<Tensor> operands;
  for (const ValueId id : e.node.inputs) operands.push_back(e.graph.values[id].constant());
  const Shape& shape = operands[1].type.shape;
  const bool is_spatial = shape.size() == 4;
  Filter filter{
      {}, is_spatial ? shape[1] : 1, is_spatial ? shape[2] : 1, shape.back(), Finish::scaled({})};
  if (is_float(e.input_type().dtype)) {
    filter.weights = real_weights(operands);
  } else {
    ops::Requantisation rule = ops::requantisation(*e.node.op, operands, e.output_type());
    filter.weights = {ops::centred_weights(operands[1]), std::move(rule.bias),
                      std::move(rule.scales)};
    filter.finish = Finish::scaled({}, rule.rounding);
    if (byte_width(e.output_type().dtype) == 1)
      filter.finish = filter.finish.summed_in(e.npu.arithmetic, e.input_type().dtype);
  }
  filter.finish = filter.finish.within(bounds, e.output_type());
  return filter;
}

/// A filter whose tap (y, x) is tap (rows[y], columns[x]) of `filter`, or zero for kNoTap.
Filter with_taps(const Filter& filter, const Shape& rows, const Shape& columns) {
  Filter result{{{}, filter.weights.bias, filter.weights.scales},
                std::ssize(rows),
                std::ssize(columns),
                filter.inputs,
                filter.finish};
  std::vector<int16_t>& values = result.weights.values;
  for (int64_t output = 0; output < std::ssize(filter.weights.bias); ++output) {
    for (const int64_t y : rows) {
      for (const int64_t x : columns) {
        values.resize(values.size() + filter.inputs);
        if (y == kNoTap || x == kNoTap) continue;
        const int64_t first = ((output * filter.height + y) * filter.width + x) * filter.inputs;
        std::copy_n(&filter.weights.values[first], filter.inputs, values.end() - filter.inputs);
      }
    }
  }
  return result;
}

/// The NPU's window for a convolution's axis, and the source of each of its taps. A dilation past
/// the limit becomes a smaller one, with zeros between the taps.
std::pair<KernelAxis, Shape> undilated(const ops::WindowAxis& axis, int64_t taps,
                                       const Limits& limits) {
  int64_t dilation = taps == 1 ? 1 : std::min(axis.dilation, limits.dilation);
  while (axis.dilation % dilation != 0) --dilation;
  const int64_t gap = axis.dilation / dilation;
  Shape sources((taps - 1) * gap + 1, kNoTap);
  for (int64_t tap = 0; tap < taps; ++tap) sources[tap * gap] = tap;
  return {{std::ssize(sources), axis.stride, dilation, axis.pad_before}, sources};
}

/// Groups `first` to `first + count` as one dense convolution, with zeros between the groups.
Weights merged_groups(const Filter& filter, int64_t outputs_per_group, int64_t first,
                      int64_t count) {
  const int64_t taps = filter.height * filter.width;
  Weights merged{std::vector<int16_t>(count * outputs_per_group * taps * count * filter.inputs)};
  for (int64_t output = 0; output < count * outputs_per_group; ++output) {
    const int64_t source = first * outputs_per_group + output;
    merged.bias.push_back(filter.weights.bias[source]);
    merged.scales.push_back(filter.weights.scales[source]);
    for (int64_t tap = 0; tap < taps; ++tap) {
      std::copy_n(&filter.weights.values[(source * taps + tap) * filter.inputs], filter.inputs,
                  &merged.values[((output * taps + tap) * count + output / outputs_per_group) *
                                 filter.inputs]);
    }
  }
  return merged;
}

void slide_over_batch(Emitter& e, const Sliding& sliding, const View& in, const View& out) {
  e.for_each_image(in.shape[0], [&](int64_t image) {
    if (sliding.kind == Matrix::Kind::Conv)
      return convolve(e, sliding, in.at(image), out.at(image));
    e.cheapest(sliding_alternatives(e, sliding, in.at(image), out.at(image)));
  });
}

/// The window of one phase of a transposed convolution, and the source of each of its taps.
std::pair<KernelAxis, Shape> phase_window(const ops::WindowAxis& axis, int64_t taps,
                                          int64_t phase) {
  std::map<int64_t, int64_t> tap_at = ops::phase_taps(axis, taps, phase);
  if (tap_at.empty()) tap_at[0] = kNoTap;
  const int64_t first = tap_at.begin()->first;
  Shape sources(tap_at.rbegin()->first - first + 1, kNoTap);
  for (const auto& [offset, tap] : tap_at) sources[offset - first] = tap;
  return {{std::ssize(sources), 1, 1, -first}, sources};
}

/// Takes a few groups at a time.
void convolve_merged_groups(Emitter& e, const Filter& filter, Sliding sliding, const View& in,
                            const View& out) {
  e.method = "as dense convolutions over a few groups each";
  const int64_t groups = e.node.as<ops::Conv>()->groups;
  const int64_t outputs_per_group = out.shape[3] / groups;
  // Zeros between the groups would move the ends of narrow partial sums.
  const int64_t channels = e.lowerer.abilities.step_channels;
  const int64_t step =
      filter.finish.stage.has_narrow_sums ? 1 : std::max<int64_t>(channels / filter.inputs, 1);
  for (int64_t first = 0; first < groups; first += step) {
    const int64_t count = std::min(step, groups - first);
    sliding.weights =
        std::make_shared<const Weights>(merged_groups(filter, outputs_per_group, first, count));
    slide_over_batch(e, sliding, in.slice(3, first * filter.inputs, count * filter.inputs),
                     out.slice(3, first * outputs_per_group, count * outputs_per_group));
  }
}

/// Whether a depthwise filter only adds up int8 windows, for which a pool needs no weights.
bool is_plain_sum(const Filter& filter, const KernelAxis& y, const KernelAxis& x, const View& in,
                  const View& out) {
  const auto is_inside = [&](const KernelAxis& axis, size_t index) {
    return axis.dilation == 1 && axis.pad_before == 0 &&
           axis.inputs(out.shape[index]) <= in.shape[index];
  };
  const auto all_are = [](const auto& list, const auto& one) {
    return std::ranges::count(list, one) == std::ssize(list);
  };
  const Weights& weights = filter.weights;
  return in.type == DType::I8 && out.type == DType::I8 && !filter.finish.stage.has_narrow_sums &&
         is_inside(y, 1) && is_inside(x, 2) && all_are(weights.values, 1) &&
         all_are(weights.bias, 0) && all_are(weights.scales, weights.scales[0]);
}

void convolve_groups(Emitter& e, Filter filter, const KernelAxis& y, const KernelAxis& x,
                     const View& in, const View& out) {
  const int64_t groups = e.node.as<ops::Conv>()->groups;
  const Sliding dense{Matrix::Kind::Conv, y, x, filter.finish};
  const auto as_it_is = [&](Weights weights) {
    Sliding sliding = dense;
    if (groups > 1) sliding.kind = Matrix::Kind::Depthwise;
    sliding.weights = std::make_shared<const Weights>(std::move(weights));
    slide_over_batch(e, sliding, in, out);
  };
  const auto merged = [&] { convolve_merged_groups(e, filter, dense, in, out); };
  if (groups > 1 && (filter.inputs > 1 || out.shape[3] > groups)) return merged();
  if (groups > 1 && is_plain_sum(filter, y, x, in, out)) {
    return e.cheapest({[&] { as_it_is(filter.weights); },
                       [&] {
                         Sliding pool{Matrix::Kind::Sum, y, x, filter.finish};
                         pool.finish.stage.scale = filter.weights.scales[0];
                         slide_over_batch(e, pool, in, out);
                         e.method = "as a pool that scales its sums";
                       }});
  }
  // A depthwise kernel of few channels leaves most of the array idle.
  if (groups > 1 && groups <= kBrickChannels / 2 && !is_float(in.type))
    return e.cheapest({[&] { as_it_is(filter.weights); }, merged});
  as_it_is(std::move(filter.weights));
}

/// With a stride of 1, outputs that are a dilation apart read only inputs that are as far apart.
void convolve_by_phases(Emitter& e, const Filter& filter, const ops::Window& window) {
  const auto phase = [](const ops::WindowAxis& axis, int64_t taps, int64_t first, size_t index,
                        View& in, View& out) {
    const int64_t step = axis.dilation;
    const int64_t padded = ceil_div(std::max<int64_t>(axis.pad_before - first, 0), step);
    const int64_t start = first - axis.pad_before + padded * step;
    in = in.slice(index, start, ceil_div(in.shape[index] - start, step), step);
    out = out.slice(index, first, ceil_div(out.shape[index] - first, step), step);
    return KernelAxis{taps, 1, 1, padded};
  };
  for (int64_t row = 0; row < window.y.dilation; ++row) {
    for (int64_t column = 0; column < window.x.dilation; ++column) {
      View in = e.input();
      View out = e.output();
      const KernelAxis y = phase(window.y, filter.height, row, 1, in, out);
      const KernelAxis x = phase(window.x, filter.width, column, 2, in, out);
      convolve_groups(e, filter, y, x, in, out);
    }
  }
  e.method = "as a convolution for each phase of its dilation";
}

}  // namespace

void lower_conv(Emitter& e) {
  const auto& conv = *e.node.as<ops::Conv>();
  const Filter filter = filter_of(e, conv.bounds);
  const auto down = undilated(conv.window.y, filter.height, e.limits);
  const auto across = undilated(conv.window.x, filter.width, e.limits);
  if (down.first.taps == filter.height && across.first.taps == filter.width)
    return convolve_groups(e, filter, down.first, across.first, e.input(), e.output());

  std::vector<std::function<void()>> alternatives{[&] {
    e.method = "with zeros between its taps, for its dilation";
    convolve_groups(e, with_taps(filter, down.second, across.second), down.first, across.first,
                    e.input(), e.output());
  }};
  const auto has_phases = [&](const ops::WindowAxis& axis, size_t index) {
    constexpr int64_t kMostPhases = 18;
    return axis.stride == 1 && axis.pad_before >= 0 &&
           axis.dilation <=
               std::min({kMostPhases, e.input_type().shape[index], e.output_type().shape[index]});
  };
  if (has_phases(conv.window.y, 1) && has_phases(conv.window.x, 2))
    alternatives.emplace_back([&] { convolve_by_phases(e, filter, conv.window); });
  e.cheapest(alternatives);
}

void lower_conv_transpose(Emitter& e) {
  const auto& conv = *e.node.as<ops::ConvTranspose>();
  e.method = "as a convolution for each output phase";
  const auto& [down, across] = conv.window;
  const Filter filter = filter_of(e, conv.bounds);
  const View out = e.output();
  for (int64_t row = 0; row < std::min(down.stride, out.shape[1]); ++row) {
    for (int64_t column = 0; column < std::min(across.stride, out.shape[2]); ++column) {
      const auto [y, rows] = phase_window(down, filter.height, row);
      const auto [x, columns] = phase_window(across, filter.width, column);
      const View outputs =
          out.slice(1, row, ceil_div(out.shape[1] - row, down.stride), down.stride)
              .slice(2, column, ceil_div(out.shape[2] - column, across.stride), across.stride);
      const auto weights =
          std::make_shared<const Weights>(with_taps(filter, rows, columns).weights);
      slide_over_batch(e, {Matrix::Kind::Conv, y, x, filter.finish, weights}, e.input(), outputs);
    }
  }
}

void lower_fully_connected(Emitter& e) {
  Filter filter = filter_of(e, e.node.as<ops::FullyConnected>()->bounds);
  const Sliding sliding{Matrix::Kind::Conv,
                        {},
                        {},
                        filter.finish,
                        std::make_shared<const Weights>(std::move(filter.weights))};
  const int64_t rows = e.input_type().elements() / filter.inputs;
  const View in = e.input().reshaped({1, rows, filter.inputs});
  const View out = e.output().reshaped({1, rows, e.output_type().elements() / rows});
  for (int64_t first = 0; first < rows; first += e.limits.extent) {
    const int64_t count = std::min(e.limits.extent, rows - first);
    slide(e, sliding, in.slice(1, first, count), out.slice(1, first, count));
  }
}

}  // namespace tg::compiler
