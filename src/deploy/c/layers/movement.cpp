#include <algorithm>
#include <numeric>

#include "deploy/c/layers/elements.hpp"
#include "deploy/c/layers/layers.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/scatter.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"

namespace tg::c {
namespace {

/// Fills the output from the input, which is walked so.
void copy_from(Layer& layer, const Walk& source) {
  const Shape& shape = layer.out().shape;
  layer.copy(shape, layer.input(), source, layer.y(), {strides_of(shape)});
}

/// Fills the output from the input at the sums of `offsets`, which has a list for each of the
/// output's first axes. The other axes are copied whole.
void copy_by_tables(Layer& layer, std::span<const Shape> offsets, size_t axis = 0,
                    const std::string& from = "0", const std::string& to = "0") {
  const Shape& shape = layer.out().shape;
  const int64_t run = element_count(std::span(shape).subspan(axis));
  if (axis == offsets.size())
    return layer.copy({run}, layer.input(), {{1}, from}, layer.y(), {{1}, to});
  const std::string table = layer.array(DType::I32, offsets[axis]);
  layer.loop(shape[axis], [&](const std::string& i) {
    copy_by_tables(layer, offsets, axis + 1, fmt::format("{} + {}[{}]", from, table, i),
                   fmt::format("{} + {} * {}", to, i, run / shape[axis]));
  });
}

std::string offset_of(const Shape& position, const Shape& strides) {
  return std::to_string(
      std::inner_product(position.begin(), position.end(), strides.begin(), int64_t{0}));
}

void write_slice(Layer& layer, const ops::Slice& op) {
  Shape strides = strides_of(layer.in().shape);
  const std::string start = offset_of(op.start, strides);
  std::ranges::transform(strides, op.step, strides.begin(), std::multiplies());
  copy_from(layer, {strides, start});
}

void write_transpose(Layer& layer, const ops::Transpose& op) {
  Walk source;
  for (const int64_t axis : op.order) source.strides.push_back(stride_of(layer.in().shape, axis));
  copy_from(layer, source);
}

/// Sets each byte of the output that lies beside the input's place.
void fill_margins(Layer& layer, const ops::Pad& op, const std::string& byte) {
  const Shape& shape = layer.in().shape;
  const TensorType& out = layer.out();
  layer.unit.use("tg_helium.h");
  Shape outer;
  Shape outer_strides;
  int64_t start = 0;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t stride = stride_of(out.shape, axis);
    const auto fill = [&](int64_t first, int64_t end) {
      if (first == end) return;
      layer.loops(outer, {{outer_strides, std::to_string(start + first * stride)}},
                  [&](const Indices& at) {
                    layer.line("tg_fill(&{}[{}], {}, {});", layer.y(), at[0], byte,
                               (end - first) * stride * byte_width(out.dtype));
                  });
    };
    fill(0, op.before[axis]);
    fill(op.before[axis] + shape[axis], out.shape[axis]);
    outer.push_back(shape[axis]);
    outer_strides.push_back(stride);
    start += op.before[axis] * stride;
  }
}

void write_pad(Layer& layer, const ops::Pad& op) {
  const Shape& shape = layer.in().shape;
  const TensorType& out = layer.out();
  if (op.mode != ops::Pad::Mode::Constant) {
    size_t padded = shape.size();
    while (padded > 0 && shape[padded - 1] == out.shape[padded - 1]) --padded;
    std::vector<Shape> offsets(padded);
    for (int64_t axis = 0; axis < std::ssize(offsets); ++axis) {
      for (int64_t i = 0; i < out.shape[axis]; ++i) {
        offsets[axis].push_back(op.source_index(i - op.before[axis], shape[axis]) *
                                stride_of(shape, axis));
      }
    }
    return copy_by_tables(layer, offsets);
  }
  const std::string fill =
      layer.node.inputs.size() > 1 ? layer.x(1) + "[0]" : Literal(zero_point_of(out)).text;
  if (byte_width(out.dtype) == 1 || fill == "0") {
    fill_margins(layer, op, fill);
  } else {
    layer.loop(out.elements(),
               [&](const std::string& i) { layer.line("{}[{}] = {};", layer.y(), i, fill); });
  }
  const Shape strides = strides_of(out.shape);
  layer.copy(shape, layer.input(), {strides_of(shape)}, layer.y(),
             {strides, offset_of(op.before, strides)});
}

/// Gives an input of a Concat in the output's encoding.
Operand concat_part(Layer& layer, size_t index) {
  const Operand input = layer.input(index);
  const TensorType type = layer.out().with_shape(input.type.shape);
  if (input.type.same_encoding(type)) return input;
  const Operand part{layer.scratch(type.dtype, type.elements()), type};
  if (byte_width(input.type.dtype) == 1) {
    look_up_bytes(layer, ops::Concat(), {Tensor{input.type}}, input, part);
  } else {
    for_each_element(layer, {input}, part, [&](Elements e) {
      return finished(rescaled(e[0].centred(), ops::requantise_scale(input.type, type)), type);
    });
  }
  return part;
}

void write_concat(Layer& layer, const ops::Concat& op) {
  const Shape strides = strides_of(layer.out().shape);
  int64_t start = 0;
  for (size_t i = 0; i < layer.node.inputs.size(); ++i) {
    const Shape& shape = layer.in(i).shape;
    if (element_count(shape) == 0) continue;
    layer.copy(shape, concat_part(layer, i), {strides_of(shape)}, layer.y(),
               {strides, std::to_string(start)});
    start += shape[op.axis] * strides[op.axis];
  }
}

/// Declares `index`: element `at` of input 1, counted from the start of an axis of that extent.
void declare_index(Layer& layer, const std::string& at, int64_t extent) {
  layer.line("const int64_t given = (int64_t){}[{}];", layer.x(1), at);
  layer.fail_if(fmt::format("given < {} || given >= {}", -extent, extent), "BAD_INDEX");
  layer.line("const int32_t index = (int32_t)given + (given < 0 ? {} : 0);", extent);
}

void write_gather(Layer& layer, const ops::Gather& op) {
  const std::array parts = around_axis(layer.in().shape, op.axis);
  const int64_t picks = layer.in(1).elements();
  layer.loop(picks, [&](const std::string& i) {
    const auto [outer, extent, inner] = parts;
    declare_index(layer, i, extent);
    layer.copy({outer, inner}, layer.input(),
               {{extent * inner, 1}, fmt::format("index * {}", inner)}, layer.y(),
               {{picks * inner, 1}, fmt::format("{} * {}", i, inner)});
  });
}

void write_scatter(Layer& layer, const ops::Scatter& op) {
  // These are by Scatter::Kind. Sums and products of integers wrap.
  static constexpr const char* kFormulas[] = {"b", "({0})a + ({0})b", "({0})a * ({0})b",
                                              "b < a ? b : a", "a < b ? b : a"};
  const TensorType& type = layer.out();
  const int64_t length = stride_of(type.shape, 0);
  const bool is_real = is_float(type.dtype);
  const std::string_view number = is_real ? type_name(type.dtype) : "int64_t";
  copy_from(layer, {strides_of(type.shape)});
  layer.loop(layer.in(1).elements(), [&](const std::string& i) {
    declare_index(layer, i, type.shape[0]);
    layer.loop(length, [&](const std::string& j) {
      const std::string target = fmt::format("{}[index * {} + {}]", layer.y(), length, j);
      layer.line("const {0} a = ({0}){1}, b = ({0}){2}[{3} * {4} + {5}];", number, target,
                 layer.x(2), i, length, j);
      layer.line("(void)a;");
      layer.line(
          "{} = {};", target,
          Element{type}.from_integer(fmt::format(fmt::runtime(kFormulas[static_cast<int>(op.kind)]),
                                                 is_real ? number : "uint64_t")));
    });
  });
}

template <class Weight>
Fields neighbour_fields(Layer& layer, const WorkVector<Neighbours<Weight>>& all, int64_t stride) {
  Shape lows;
  Shape highs;
  std::vector<double> weights;
  for (const auto& [low, high, weight] : all) {
    lows.push_back(low * stride);
    highs.push_back(high * stride);
    weights.push_back(static_cast<double>(weight));
  }
  const Tensor stored =
      Tensor::zeros({std::is_integral_v<Weight> ? DType::I32 : DType::F32, {std::ssize(all)}});
  stored.set_doubles(weights);
  return {{"count", all.size()},
          {"low", layer.array(DType::I32, lows)},
          {"high", layer.array(DType::I32, highs)},
          {"weights", layer.unit.array(stored)}};
}

void write_resize(Layer& layer, const ops::Resize& op) {
  const Shape& in = layer.in().shape;
  const Shape& out = layer.out().shape;
  const Shape strides = strides_of(in);
  if (op.mode == ops::Resize::Mode::Nearest) {
    std::vector<Shape> offsets{ops::progression<Shape>(in[0], 0, strides[0])};
    for (const int axis : {1, 2}) {
      const auto taken = ops::nearest_offsets(op.grid, in[axis], out[axis], strides[axis]);
      offsets.emplace_back(taken.begin(), taken.end());
    }
    return copy_by_tables(layer, offsets);
  }
  const DType dtype = layer.in().dtype;
  const bool blends_floats = dtype == DType::F32 || dtype == DType::U8;
  layer.require(blends_floats || dtype == DType::I8 || dtype == DType::I16);
  const auto along = [&](int axis) {
    const auto fields = [&](auto find) {
      return neighbour_fields(layer, find(op.grid, in[axis], out[axis]), strides[axis]);
    };
    return blends_floats ? fields(ops::real_neighbours) : fields(ops::integer_neighbours);
  };
  layer.unit.use("tg_resize.h");
  const std::string record = layer.record("tg_resize", {{"images", in[0]},
                                                        {"image_step", strides[0]},
                                                        {"channels", in[3]},
                                                        {"rows", along(1)},
                                                        {"columns", along(2)}});
  layer.line("tg_resize({}, {}, {}, {});", Literal(dtype), record, layer.x(), layer.y());
}

}  // namespace

bool write_movement(Layer& layer) {
  const Node& node = layer.node;
  if (const auto* slice = node.as<ops::Slice>()) {
    write_slice(layer, *slice);
  } else if (const auto* transpose = node.as<ops::Transpose>()) {
    write_transpose(layer, *transpose);
  } else if (const auto* pad = node.as<ops::Pad>()) {
    write_pad(layer, *pad);
  } else if (const auto* concat = node.as<ops::Concat>()) {
    write_concat(layer, *concat);
  } else if (const auto* gather = node.as<ops::Gather>()) {
    write_gather(layer, *gather);
  } else if (const auto* scatter = node.as<ops::Scatter>()) {
    write_scatter(layer, *scatter);
  } else if (const auto* resize = node.as<ops::Resize>()) {
    write_resize(layer, *resize);
  } else {
    return false;
  }
  return true;
}

}  // namespace tg::c
