#include <algorithm>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "formats/tflite/export.hpp"
#include "formats/tflite/limits.hpp"
#include "formats/tflite/writer.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/top_k.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/other_sign.hpp"
#include "graph/widen_halves.hpp"

namespace tg::tflite {
namespace {

using BinaryKind = ops::Binary::Kind;

ops::Binary binary(BinaryKind kind) {
  ops::Binary op;
  op.kind = kind;
  return op;
}

ops::Gather gather(int64_t axis) {
  ops::Gather op;
  op.axis = axis;
  return op;
}

ops::Pad pad_of(const ops::Window& window) {
  ops::Pad op;
  op.before = {0, window.y.pad_before, window.x.pad_before, 0};
  op.after = {0, window.y.pad_after, window.x.pad_after, 0};
  return op;
}

ops::Window unpadded(const ops::Window& window) {
  return {{window.y.stride, window.y.dilation}, {window.x.stride, window.x.dilation}};
}

Tensor real_zeros(const TensorType& type) {
  const Tensor zeros = Tensor::zeros(type);
  if (type.quant) zeros.set_ints(Shape(type.elements(), type.quant->zero_point()));
  return zeros;
}

/// Bounds what one window operator may grow to.
constexpr int64_t kMostPieces = 4096;

/// Neighbouring places of a kernel that have `taps` real elements each, evenly spaced.
struct WindowRun {
  int64_t first;
  int64_t count;
  int64_t taps;
  int64_t kernel;
};

/// None if they would be too many, or too long to list their taps.
std::vector<WindowRun> window_runs(const ops::WindowAxis& window, int64_t input, int64_t kernel) {
  const int64_t places = window.positions(input, kernel);
  std::vector<WindowRun> runs;
  if (places * kernel > kMostPieces * kMostPieces) return runs;
  ops::Interval last{};
  for (int64_t place = 0; place < places; ++place) {
    const ops::Interval real = window.real_taps(place, input, kernel);
    const int64_t taps = std::max<int64_t>(real.end - real.begin, 0);
    // A dilated kernel's elements are gathered, so it does not matter which of its taps they are.
    if (runs.empty() || runs.back().taps != taps ||
        (taps > 0 && window.dilation == 1 && real.begin != last.begin)) {
      if (std::ssize(runs) == kMostPieces) return {};
      runs.push_back({place, 0, taps, kernel});
    }
    ++runs.back().count;
    last = real;
  }
  return runs;
}

/// The rewrites of one node. Each rewrite() is false if it has nothing to do; otherwise it has
/// replaced the node by simpler ones, which are rewritten in turn.
class Expansion {
 public:
  Expansion(Graph& graph, const Node& node, std::vector<Node>& nodes)
      : graph_(graph),
        node_(node),
        nodes_(nodes),
        in_(graph.types(node.inputs)),
        out_(graph.types(node.outputs)) {}

  void run() {
    const bool is_rewritten =
        !node_.op->obstacle(in_, out_) &&
        rewrite_as<ops::Binary, ops::Clamp, ops::Concat, ops::Conv, ops::ConvTranspose,
                   ops::Convert, ops::FullyConnected, ops::Gather, ops::Pad, ops::Pool,
                   ops::Softmax, ops::TopK, ops::Unary>();
    if (is_rewritten) return;
    if (!node_.as<ops::Scratch>()) to_operator(graph_, node_);
    nodes_.push_back(node_);
  }

 private:
  template <class... Ops>
  bool rewrite_as() {
    return ((node_.as<Ops>() && rewrite(*node_.as<Ops>())) || ...);
  }

  ValueId x() const { return node_.inputs[0]; }
  std::vector<ValueId> inputs_with(size_t index, ValueId other) const {
    std::vector<ValueId> inputs = node_.inputs;
    inputs[index] = other;
    return inputs;
  }

  void emit(const Op& op, std::vector<ValueId> inputs, ValueId output) {
    Expansion(graph_, {op.clone(), std::move(inputs), {output}, node_.sources}, nodes_).run();
  }

  /// Adds a step whose result has the encoding of `like`.
  ValueId add(const Op& op, std::vector<ValueId> inputs, const TensorType& like) {
    TensorType type = like.with_shape(op.infer(graph_.types(inputs))[0].shape);
    const ValueId output = graph_.add_value(
        fmt::format("{}/{}", node_.layer(), graph_.values.size()), std::move(type));
    emit(op, std::move(inputs), output);
    return output;
  }

  bool finish(const Op& op, std::vector<ValueId> inputs) {
    emit(op, std::move(inputs), node_.outputs[0]);
    return true;
  }

  bool finish_with_copy(ValueId value) {
    ops::Reshape copy;
    copy.shape = out_[0].shape;
    return finish(copy, {value});
  }

  ValueId constant(Tensor tensor) {
    return graph_.add_constant(fmt::format("{}/{}", node_.layer(), graph_.values.size()),
                               std::move(tensor));
  }

  /// One stored number in the encoding of `like`.
  ValueId scalar(double stored, const TensorType& like) {
    const Tensor tensor = Tensor::zeros(like.with_shape({}));
    tensor.set_doubles({&stored, 1});
    return constant(tensor);
  }

  template <class T>
  bool split_bounds(T op, bool can_fuse = true) {
    if (op.bounds.is_open() || (can_fuse && fused_activation(op.bounds, out_[0]))) return false;
    ops::Clamp clamp;
    std::swap(clamp.bounds, op.bounds);
    return finish(clamp, {add(op, node_.inputs, out_[0])});
  }

  /// ONNX mixes int8 and uint8 between activations and weights.
  bool match_signs(const Op& op) {
    const Value& weights = graph_.values[node_.inputs[1]];
    if (!in_[0].quant || !weights.is_constant()) return false;
    const bool is_unsigned = in_[0].dtype == DType::U8;
    if (is_unsigned && in_[1].quant->is_per_axis() && out_[0].dtype == DType::U8) {
      const ValueId shifted = add(ops::Convert{}, {x()}, with_other_sign(in_[0]));
      return finish(ops::Convert{}, {add(op, inputs_with(0, shifted), with_other_sign(out_[0]))});
    }
    if (is_unsigned == (in_[1].dtype == DType::U8)) return false;
    return finish(op, inputs_with(1, constant(with_other_sign(weights.constant()))));
  }

  bool rewrite(const ops::FullyConnected& op) { return split_bounds(op) || match_signs(op); }

  bool rewrite(ops::Conv op) {
    if (split_bounds(op) || match_signs(op)) return true;
    if (padding_mode(op.window, in_[0].shape, in_[1].shape[1], in_[1].shape[2])) return false;
    const ValueId padded = add(pad_of(op.window), {x()}, in_[0]);
    op.window = unpadded(op.window);
    return finish(op, inputs_with(0, padded));
  }

  /// Computes all of the result, and crops it.
  bool rewrite(ops::ConvTranspose op) {
    if (split_bounds(op) || match_signs(op)) return true;
    const auto [rows, columns] = op.window;
    if (rows.dilation > 1 || columns.dilation > 1) return spread_kernel(op);
    if (transposed_padding_mode(op.window, in_[0].shape, in_[1].shape, out_[0].shape)) return false;
    op.window = unpadded(op.window);
    op.window.y.pad_after = std::min<int64_t>(rows.pad_after, 0);
    op.window.x.pad_after = std::min<int64_t>(columns.pad_after, 0);
    if (op.window == ops::Window{rows, columns} || rows.pad_before < 0 || columns.pad_before < 0)
      return false;
    ops::Slice crop;
    crop.start = {0, rows.pad_before, columns.pad_before, 0};
    crop.size = out_[0].shape;
    crop.step = {1, 1, 1, 1};
    return finish(crop, {add(op, node_.inputs, out_[0])});
  }

  /// Puts zeros between the taps, in place of the dilation.
  bool spread_kernel(ops::ConvTranspose op) {
    if (!graph_.values[node_.inputs[1]].is_constant()) return false;
    const Tensor weights = graph_.values[node_.inputs[1]].constant();
    const Shape& kernel = in_[1].shape;
    const Shape shape{kernel[0], op.window.y.reach(kernel[1]), op.window.x.reach(kernel[2]),
                      kernel[3]};
    if (std::max(shape[1], shape[2]) > kMostPieces) return false;
    const Shape dilations{1, std::exchange(op.window.y.dilation, 1),
                          std::exchange(op.window.x.dilation, 1), 1};
    ops::AxisOffsets offsets = ops::broadcast_offsets(shape, shape);
    for (int axis = 0; axis < 4; ++axis) {
      for (int64_t i = 0; i < shape[axis]; ++i) {
        offsets[axis][i] = i % dilations[axis] == 0 ? i / dilations[axis] * stride_of(kernel, axis)
                                                    : ops::kNoSource;
      }
    }
    const Tensor spread = Tensor::zeros(in_[1].with_shape(shape));
    ops::take(weights, offsets, spread, real_zeros(in_[1].with_shape({})).bytes().data());
    return finish(op, inputs_with(1, constant(spread)));
  }

  bool rewrite(ops::Pool op) {
    if (split_bounds(op)) return true;
    const auto [rows, columns] = op.window;
    if (rows.dilation > 1 || columns.dilation > 1) return pool_in_pieces(op);
    if (padding_mode(op.window, in_[0].shape, op.kernel_height, op.kernel_width)) return false;
    if (std::max(rows.pad_before, rows.pad_after) >= op.kernel_height ||
        std::max(columns.pad_before, columns.pad_after) >= op.kernel_width) {
      return pool_in_pieces(op);
    }
    if (op.kind == ops::Pool::Kind::Average)
      return pick_from_dense_average(op) || pool_in_pieces(op);
    // After a ReLU zero is the least value, and more NPUs have PAD than PADV2.
    std::vector<ValueId> operands{x()};
    if (!in_[0].quant || in_[0].quant->zero_point() != lowest(in_[0].dtype))
      operands.push_back(scalar(-std::numeric_limits<double>::infinity(), in_[0]));
    const ValueId padded = add(pad_of(op.window), operands, in_[0]);
    op.window = unpadded(op.window);
    return finish(op, {padded});
  }

  /// Padding must not count, so this averages around every pixel and picks the wanted ones.
  bool pick_from_dense_average(ops::Pool op) {
    ops::Slice pick;
    pick.start = {0, 0, 0, 0};
    pick.size = out_[0].shape;
    pick.step = {1, op.window.y.stride, op.window.x.stride, 1};
    for (const int axis : {1, 2}) {
      ops::WindowAxis& along = axis == 1 ? op.window.y : op.window.x;
      const int64_t extent = in_[0].shape[axis];
      const ops::WindowAxis dense = with_padding({1, along.dilation}, fb::Padding::SAME, extent,
                                                 axis == 1 ? op.kernel_height : op.kernel_width);
      pick.start[axis] = dense.pad_before - along.pad_before;
      if (pick.start[axis] < 0 || pick.start[axis] + (pick.size[axis] - 1) * along.stride >= extent)
        return false;
      along = dense;
    }
    return finish(pick, {add(op, {x()}, out_[0])});
  }

  /// The real elements under the windows of `run`, along one axis, and how a kernel without padding
  /// or dilation moves over them.
  ValueId taps_of(ValueId value, int axis, const WindowRun& run, ops::WindowAxis& along) {
    const ops::WindowAxis window = std::exchange(along, {along.stride});
    if (window.dilation > 1) {
      along.stride = run.taps;
      std::vector<int64_t> picks;
      for (int64_t place = run.first; place < run.first + run.count; ++place) {
        const int64_t first = window.real_taps(place, in_[0].shape[axis], run.kernel).begin;
        for (int64_t tap = 0; tap < run.taps; ++tap)
          picks.push_back(window.source(place, first + tap));
      }
      return add(gather(axis),
                 {value, constant(Tensor::from_ints({DType::I32, {std::ssize(picks)}}, picks))},
                 in_[0]);
    }
    ops::Slice slice;
    slice.start = {0, 0, 0, 0};
    slice.size = graph_.type(value).shape;
    slice.step = {1, 1, 1, 1};
    slice.start[axis] = std::max<int64_t>(window.source(run.first, 0), 0);
    slice.size[axis] = (run.count - 1) * window.stride + run.taps;
    return slice.size == graph_.type(value).shape ? value : add(slice, {value}, in_[0]);
  }

  /// Any pool is a mosaic of plain ones, each over windows with equally many real elements.
  bool pool_in_pieces(const ops::Pool& op) {
    const auto rows = window_runs(op.window.y, in_[0].shape[1], op.kernel_height);
    const auto columns = window_runs(op.window.x, in_[0].shape[2], op.kernel_width);
    if (rows.empty() || columns.empty() || std::ssize(rows) * std::ssize(columns) > kMostPieces)
      return false;
    const auto joined = [&](int64_t axis, const std::vector<ValueId>& parts) {
      ops::Concat concat;
      concat.axis = axis;
      return parts.size() == 1 ? parts[0] : add(concat, parts, out_[0]);
    };
    std::vector<ValueId> bands;
    for (const WindowRun& row : rows) {
      ops::Pool plain = op;
      const ValueId band = row.taps > 0 ? taps_of(x(), 1, row, plain.window.y) : x();
      std::vector<ValueId> pieces;
      for (const WindowRun& column : columns) {
        if (row.taps == 0 || column.taps == 0) {
          ops::Clamp activation;
          activation.bounds = op.bounds;
          const ValueId zeros = constant(real_zeros(
              out_[0].with_shape({out_[0].shape[0], row.count, column.count, out_[0].shape[3]})));
          pieces.push_back(add(activation, {zeros}, out_[0]));
          continue;
        }
        plain.window.x = op.window.x;
        plain.kernel_height = row.taps;
        plain.kernel_width = column.taps;
        const ValueId piece = taps_of(band, 2, column, plain.window.x);
        pieces.push_back(add(plain, {piece}, out_[0]));
      }
      bands.push_back(joined(2, pieces));
    }
    return finish_with_copy(joined(1, bands));
  }

  bool rewrite(const ops::Binary& op) {
    const BinaryKind kind = op.kind;
    return split_bounds(op, kind == BinaryKind::Add || kind == BinaryKind::Sub ||
                                kind == BinaryKind::Mul || kind == BinaryKind::Div);
  }

  bool rewrite(const ops::Clamp& op) {
    const TensorType& type = out_[0];
    if (in_[0].dtype == type.dtype && clamp_code(op.bounds, type)) return false;
    if (!in_[0].same_encoding(type)) {
      if (!type.quant) return false;
      // This rescales exactly as a Clamp does, which Convert does not.
      ops::Unary identity;
      identity.kind = ops::Unary::Kind::LeakyRelu;
      identity.alpha = 1;
      return finish(op, {add(identity, {x()}, type)});
    }
    std::optional<double> min;
    std::optional<double> max;
    if (is_float(type.dtype)) {
      if (op.bounds.min != ops::Bounds{}.min) min = op.bounds.min;
      if (op.bounds.max != ops::Bounds{}.max) max = op.bounds.max;
    } else {
      const ops::IntRange range = op.bounds.stored(type);
      if (range.min > lowest(type.dtype)) min = static_cast<double>(range.min);
      if (range.max < highest(type.dtype)) max = static_cast<double>(range.max);
    }
    if (!max)
      return min ? finish(binary(BinaryKind::Max), {x(), scalar(*min, type)})
                 : finish_with_copy(x());
    const ValueId raised =
        min ? add(binary(BinaryKind::Max), {x(), scalar(*min, type)}, type) : x();
    return finish(binary(BinaryKind::Min), {raised, scalar(*max, type)});
  }

  bool rewrite(ops::Unary op) {
    const TensorType& type = out_[0];
    if (unary_code(op, in_[0], type)) return false;
    if (type.quant) return look_up(op);
    if (op.kind == ops::Unary::Kind::Erf) return erf_from_exp();
    if (op.kind == ops::Unary::Kind::HardSigmoid) {
      const ValueId scaled = add(binary(BinaryKind::Mul), {x(), scalar(op.alpha, type)}, type);
      ops::Binary shift = binary(BinaryKind::Add);
      shift.bounds = {0, 1};
      return finish(shift, {scaled, scalar(op.beta, type)});
    }
    if (op.kind == ops::Unary::Kind::Silu) {
      op.kind = ops::Unary::Kind::Sigmoid;
      return finish(binary(BinaryKind::Mul), {x(), add(op, {x()}, type)});
    }
    if (op.kind == ops::Unary::Kind::Elu && op.alpha != 1) {
      ops::Unary leak = op;
      leak.kind = ops::Unary::Kind::LeakyRelu;
      op.alpha = 1;
      return finish(leak, {add(op, {x()}, type)});
    }
    return false;
  }

  /// Formula 7.1.26 of Abramowitz and Stegun, which is within 1.5e-7 of erf.
  bool erf_from_exp() {
    const TensorType& type = out_[0];
    const auto two = [&](BinaryKind kind, ValueId a, ValueId b) {
      return add(binary(kind), {a, b}, type);
    };
    const auto one = [&](ops::Unary::Kind kind, ValueId a) {
      ops::Unary op;
      op.kind = kind;
      return add(op, {a}, type);
    };
    const auto number = [&](double value) { return scalar(value, type); };
    const ValueId size = one(ops::Unary::Kind::Abs, x());
    const ValueId t =
        two(BinaryKind::Div, number(1),
            two(BinaryKind::Add, two(BinaryKind::Mul, size, number(0.3275911)), number(1)));
    ValueId sum = two(BinaryKind::Mul, t, number(1.061405429));
    for (const double factor : {-1.453152027, 1.421413741, -0.284496736, 0.254829592})
      sum = two(BinaryKind::Mul, two(BinaryKind::Add, sum, number(factor)), t);
    const ValueId decay =
        one(ops::Unary::Kind::Exp, one(ops::Unary::Kind::Neg, two(BinaryKind::Mul, x(), x())));
    // The sign of x, from operators that TFLite Micro has too.
    ops::Binary sign = binary(BinaryKind::Mul);
    sign.bounds = {-1, 1};
    return finish(binary(BinaryKind::Mul),
                  {add(sign, {x(), number(1e30)}, type),
                   two(BinaryKind::Sub, number(1), two(BinaryKind::Mul, sum, decay))});
  }

  /// TOPK_V2 takes the largest along the last axis, and gives int32 indices.
  bool rewrite(ops::TopK op) {
    const int64_t last = in_[0].rank() - 1;
    if (op.axis == last && op.largest && out_[1].dtype == DType::I32) return false;
    ops::Transpose swap;
    swap.order = ops::progression<Shape>(last + 1, 0, 1);
    std::swap(swap.order[op.axis], swap.order[last]);
    ops::Unary negate;
    negate.kind = ops::Unary::Kind::Neg;
    const bool moves = std::exchange(op.axis, last) != last;
    const bool negates = !std::exchange(op.largest, true);
    if (negates && !is_float(in_[0].dtype)) return false;
    const auto turned = [&](ValueId value, bool is_negated) {
      const TensorType type = graph_.type(value);
      if (moves) value = add(swap, {value}, type);
      return is_negated ? add(negate, {value}, type) : value;
    };
    const ValueId keys = turned(x(), negates);
    const TensorType best = op.infer(graph_.types({&keys, 1}))[0];
    const ValueId values = graph_.add_value(node_.layer() + "/values", best);
    const ValueId places = graph_.add_value(node_.layer() + "/places", {DType::I32, best.shape});
    Expansion(graph_, {op.clone(), {keys}, {values, places}, node_.sources}, nodes_).run();
    emit(ops::Cast{}, {turned(places, false)}, node_.outputs[1]);
    return finish_with_copy(turned(values, negates));
  }

  /// Any quantised function is a table of its results.
  bool look_up(const Op& op) {
    const int64_t least = lowest(in_[0].dtype);
    const int64_t count = highest(in_[0].dtype) - least + 1;
    const Tensor all =
        Tensor::from_ints(in_[0].with_shape({count}), ops::progression(count, least, 1));
    const Tensor table = Tensor::zeros(out_[0].with_shape({count}));
    op.evaluate({&all, 1}, {&table, 1});
    return finish_with_table(table, x());
  }

  /// The table has an entry for each stored number of `source`, from the lowest.
  bool finish_with_table(const Tensor& table, ValueId source) {
    const int64_t least = lowest(graph_.type(source).dtype);
    const TensorType index{DType::I32};
    ValueId indices = add(ops::Cast{}, {source}, index);
    if (least != 0)
      indices = add(binary(BinaryKind::Add), {indices, scalar(static_cast<double>(-least), index)},
                    index);
    return finish(gather(0), {constant(table), indices});
  }

  /// GATHER takes no 8-bit indices, and none that count from the end.
  bool rewrite(const ops::Gather&) {
    const Value& table = graph_.values[x()];
    if (byte_width(in_[1].dtype) != 1 || !table.is_constant() || in_[0].shape != Shape{256})
      return false;
    Bytes entries = *table.data;
    std::ranges::rotate(entries, entries.begin() - lowest(in_[1].dtype) * byte_width(in_[0].dtype));
    return finish_with_table(Tensor::from_bytes(in_[0], std::move(entries)), node_.inputs[1]);
  }

  bool rewrite(const ops::Softmax& op) {
    if (!in_[0].quant || ops::is_integer_softmax(op.beta, in_[0], out_[0])) return false;
    return finish(ops::Convert{}, {add(op, {add(ops::Convert{}, {x()}, {})}, {})});
  }

  /// QUANTIZE reaches int16 from int32, but not from 8 bits.
  bool rewrite(const ops::Convert& op) {
    if (byte_width(in_[0].dtype) != 1 || out_[0].dtype != DType::I16) return false;
    return finish(op, {add(ops::Cast{}, {x()}, {DType::I32, {}, in_[0].quant})});
  }

  bool rewrite(const ops::Concat& op) {
    std::vector<ValueId> parts = node_.inputs;
    for (size_t i = 0; i < parts.size(); ++i) {
      const bool is_built_in = in_[i].dtype == DType::U8 && out_[0].dtype == DType::U8;
      if (!is_built_in && !in_[i].same_encoding(out_[0]))
        parts[i] = add(ops::Convert{}, {parts[i]}, out_[0]);
    }
    if (parts.size() <= kMostConcatInputs) return parts != node_.inputs && finish(op, parts);
    std::vector<ValueId> groups;
    for (size_t first = 0; first < parts.size(); first += kMostConcatInputs) {
      const auto group =
          std::span(parts).subspan(first, std::min(kMostConcatInputs, parts.size() - first));
      groups.push_back(group.size() == 1 ? group[0]
                                         : add(op, {group.begin(), group.end()}, out_[0]));
    }
    return finish(op, groups);
  }

  /// Edges, and mirror images longer than the original, are gathered along one axis after another.
  bool rewrite(const ops::Pad& op) {
    if (op.mode == ops::Pad::Mode::Constant) return false;
    const Shape& shape = in_[0].shape;
    bool mirrors_once = op.mode != ops::Pad::Mode::Edge;
    std::vector<int64_t> axes;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      const int64_t widest = std::max(op.before[axis], op.after[axis]);
      if (widest == 0) continue;
      axes.push_back(axis);
      mirrors_once &= widest <= shape[axis] - (op.mode == ops::Pad::Mode::Reflect ? 1 : 0);
    }
    if (mirrors_once) return false;
    ValueId value = x();
    for (const int64_t axis : axes) {
      ops::Pad line = op;
      line.before = {op.before[axis]};
      line.after = {op.after[axis]};
      const Tensor all =
          Tensor::from_ints({DType::I32, {shape[axis]}}, ops::progression(shape[axis], 0, 1));
      const Tensor picks = Tensor::zeros({DType::I32, {out_[0].shape[axis]}});
      line.evaluate({&all, 1}, {&picks, 1});
      if (axis == axes.back()) return finish(gather(axis), {value, constant(picks)});
      value = add(gather(axis), {value, constant(picks)}, out_[0]);
    }
    return finish_with_copy(value);
  }

  Graph& graph_;
  const Node& node_;
  std::vector<Node>& nodes_;
  std::vector<TensorType> in_;
  std::vector<TensorType> out_;
};

}  // namespace

std::vector<std::string> expand_where_possible(Graph& graph) {
  widen_halves(graph);
  std::vector<Node> nodes;
  std::vector<std::string> obstacles;
  for (const Node& node : graph.nodes) {
    const size_t before = nodes.size();
    try {
      in_context([&] { return describe(node); }, [&] { Expansion(graph, node, nodes).run(); });
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Unsupported) throw;
      obstacles.emplace_back(error.what());
      nodes.resize(before);
      nodes.push_back(node);
    }
  }
  graph.nodes = std::move(nodes);
  verify(graph);
  return obstacles;
}

void expand(Graph& graph) {
  refuse_if_any("a TFLite file cannot express these", expand_where_possible(graph));
}

std::string written_operator(const Graph& graph, const Node& node) {
  return to_operator(graph, node).name();
}

}  // namespace tg::tflite
