#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "compiler/lower/operators.hpp"
#include "compiler/lower/tables.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/slice.hpp"

namespace tg::compiler {
namespace {

/// Whether a pool that writes its output backwards can take `part`: it must run backwards along
/// just one of the last two axes, and have adjacent channels.
bool is_reversed_image(const Emitter& e, const View& part) {
  constexpr int64_t kMostImages = 256;
  const Shape& strides = part.strides;
  const auto runs_backwards = [](int64_t stride) { return stride < 0; };
  return e.lowerer.abilities.reverses_outputs && byte_width(part.type) <= 2 &&
         strides.size() >= 3 && std::ranges::count_if(strides, runs_backwards) == 1 &&
         std::any_of(strides.end() - 2, strides.end(), runs_backwards) &&
         std::abs(strides.back()) == byte_width(part.type) &&
         std::ranges::max(part.shape) <= e.limits.extent &&
         element_count({part.shape.begin(), part.shape.end() - 3}) <= kMostImages;
}

void copy_reversed_image(Emitter& e, const View& part, const View& out) {
  const std::vector<View> inputs = part.boxes(3);
  const std::vector<View> outputs = out.boxes(3);
  const size_t axis = part.strides.back() < 0 ? 2 : 1;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int64_t extent = inputs[i].shape[axis];
    Matrix copy;
    copy.kind = Matrix::Kind::Sum;
    copy.input = inputs[i].slice(axis, extent - 1, extent, -1).map();
    copy.output = outputs[i].map();
    copy.output.order = axis == 2 ? Order::ReversedC : Order::ReversedW;
    e.emit(copy, kHalfUp);
  }
}

}  // namespace

void pad_with(Emitter& e, const View& in, const Shape& before, double value, const View& out) {
  // The part that is written, once the axes from `padded` on have their padding.
  const auto written = [&](size_t padded) {
    View part = out.raw();
    for (size_t axis = 0; axis < padded; ++axis)
      part = part.slice(axis, before[axis], in.shape[axis]);
    return part;
  };
  e.copy(in.raw(), written(before.size()));
  // The padding is a copy of what lies next to it, clamped to the one value.
  Finish fill = Finish::scaled({});
  if (is_float(out.type)) {
    fill.stage.real_min = fill.stage.real_max = static_cast<float>(value);
  } else {
    fill.stage.min = fill.stage.max = static_cast<int32_t>(value);
  }
  for (size_t axis = before.size(); axis-- > 0;) {
    const View part = written(axis);
    int64_t first = before[axis];
    int64_t end = first + in.shape[axis];
    for (int64_t count = 0; (count = std::min(first, end - first)) > 0; first -= count)
      e.copy(part.slice(axis, first, count), part.slice(axis, first - count, count), fill);
    for (int64_t count = 0; (count = std::min(out.shape[axis] - end, end)) > 0; end += count) {
      // NHCWB16 channels are aligned only at 0, and nearby rows may still be in a rolling buffer.
      const int64_t source = axis + 1 == before.size() ? 0 : end - count;
      e.copy(part.slice(axis, source, count), part.slice(axis, end, count), fill);
    }
  }
}

Shape moved_indices(const Op& op, const Shape& shape) {
  std::vector<float> ramp(element_count(shape));
  if (ramp.size() > 1 << 24) unsupported("it moves elements along an axis of {}", ramp.size());
  std::iota(ramp.begin(), ramp.end(), 0.0F);
  const Tensor input = Tensor::from_floats(shape, ramp);
  const Tensor output = Tensor::zeros(op.infer({&input.type, 1})[0]);
  op.evaluate({&input, 1}, {&output, 1});
  return Shape(output.as<float>().begin(), output.as<float>().end());
}

void lower_slice(Emitter& e) {
  const auto& slice = *e.node.as<ops::Slice>();
  const View in = e.input();
  const View out = e.output().raw();
  View part = in.raw();
  for (size_t axis = 0; axis < slice.start.size(); ++axis)
    part = part.slice(axis, slice.start[axis], slice.size[axis], slice.step[axis]);
  const auto copy = [&] {
    if (!is_reversed_image(e, part)) return e.copy(part, out);
    e.cheapest({[&] { copy_reversed_image(e, part, out); }, [&] { e.copy(part, out); }});
  };
  bool only_skips_channels = !slice.step.empty() && slice.step.back() != 1;
  for (size_t axis = 0; axis + 1 < in.shape.size(); ++axis)
    only_skips_channels &= slice.size[axis] == in.shape[axis] && slice.step[axis] == 1;
  if (!only_skips_channels) return copy();
  Shape sources;
  for (int64_t i = 0; i < slice.size.back(); ++i)
    sources.push_back(slice.start.back() + i * slice.step.back());
  pick_channels(e, in, sources, e.output(), copy);
}

void lower_concat(Emitter& e) {
  const int64_t axis = e.node.as<ops::Concat>()->axis;
  int64_t start = 0;
  for (size_t i = 0; i < e.node.inputs.size(); ++i) {
    const View in = e.input(i);
    const View out = e.output().slice(axis, start, in.shape[axis]);
    start += in.shape[axis];
    if (e.input_type(i).same_encoding(e.output_type())) {
      e.copy(in.raw(), out.raw());
    } else {
      const Tensor every = every_value(e.input_type(i));
      const Tensor entries = Tensor::zeros(e.output_type().with_shape(every.type.shape));
      ops::Concat().evaluate({&every, 1}, {&entries, 1});
      e.copy(in.raw(), out.raw(), e.table(out.type, entries));
    }
  }
}

void lower_pad(Emitter& e) {
  const auto& pad = *e.node.as<ops::Pad>();
  const View in = e.input();
  if (pad.mode == ops::Pad::Mode::Constant) {
    const double value = e.node.inputs.size() > 1
                             ? e.graph.values[e.node.inputs[1]].constant().doubles()[0]
                             : e.output().zero_point;
    const View out = e.output();
    const auto copy = [&] { pad_with(e, in, pad.before, value, out); };
    // With more channels, the layer before had better write them in place.
    const bool widens_narrow_pixels =
        !in.shape.empty() && in.shape.back() < kBrickChannels / 2 && byte_width(in.type) == 1 &&
        value == out.zero_point &&
        std::equal(in.shape.begin(), in.shape.end() - 1, out.shape.begin());
    if (!widens_narrow_pixels) return copy();
    Shape sources(out.shape.back(), -1);
    std::iota(sources.begin() + pad.before.back(), sources.end() - pad.after.back(), 0);
    return pick_channels(e, in, sources, out, copy);
  }
  std::vector<Shape> indices(in.shape.size());
  for (size_t axis = 0; axis < indices.size(); ++axis) {
    if (pad.before[axis] == 0 && pad.after[axis] == 0) continue;
    ops::Pad along = pad;
    along.before = {pad.before[axis]};
    along.after = {pad.after[axis]};
    indices[axis] = moved_indices(along, {in.shape[axis]});
  }
  pick(e, in, indices, e.output());
}

}  // namespace tg::compiler
