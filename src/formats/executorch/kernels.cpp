#include "formats/executorch/kernels.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "graph/ops/arg_max.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/compare.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/log_softmax.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/resize.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/softmax.hpp"
#include "graph/ops/transpose.hpp"
#include "graph/ops/unary.hpp"
#include "graph/state.hpp"

namespace tg::executorch {
namespace {

using namespace ops;

constexpr std::monostate kNone;
constexpr int64_t kOne = 1;

class KernelWriter {
 public:
  KernelWriter(FileWriter& file, const Graph& graph, const Node& node,
               const std::function<Slot(ValueId)>& operand)
      : file_(file), graph_(graph), node_(node), operand_(operand) {}

  Slot run() {
    if (is_state(node_) || takes_state(node_))
      unsupported("state from one inference to the next is not written for ExecuTorch");
    if (!subgraphs(*node_.op).empty())
      unsupported("branches and loops are not written for ExecuTorch");
    if (const auto why =
            node_.op->obstacle(graph_.types(node_.inputs), graph_.types(node_.outputs)))
      unsupported("{}", *why);
    const std::optional<Slot> result =
        first_of<Convert, Cast, Reshape, Transpose, Slice, Concat, Pad, Gather, Select, Unary,
                 Binary, Clamp, Compare, Softmax, LogSoftmax, Reduce, ArgMax, MatMul,
                 FullyConnected, Conv, Pool, Resize>();
    if (!result) unsupported("{} is not written as ExecuTorch's operators", node_.op->name());
    return *result;
  }

 private:
  template <class... Ops>
  std::optional<Slot> first_of() {
    std::optional<Slot> result;
    ((node_.as<Ops>() && (result = write(*node_.as<Ops>()))) || ...);
    return result;
  }

  Slot x(size_t index = 0) const { return operand_(node_.inputs[index]); }
  const TensorType& in(size_t index = 0) const { return graph_.type(node_.inputs[index]); }
  const TensorType& out() const { return graph_.type(node_.outputs[0]); }

  void require(bool holds, std::string_view what) const {
    if (!holds) unsupported("{} is written for ExecuTorch only {}", node_.op->name(), what);
  }

  void require_floats() const {
    require(std::ranges::all_of(node_.inputs,
                                [&](ValueId id) { return graph_.type(id).dtype == DType::F32; }),
            "in float32");
  }

  void require_plain_numbers() const {
    require(std::ranges::none_of(node_.inputs,
                                 [&](ValueId id) {
                                   return graph_.type(id).quant || is_half(graph_.type(id).dtype);
                                 }),
            "in float32 or plain integers");
  }

  /// From input `first` up to before `end`.
  void require_one_encoding(size_t first, size_t end) const {
    for (size_t i = first; i < end; ++i)
      require(in(i).same_encoding(out()) && !(out().quant && out().quant->is_per_axis()),
              "with one scale");
  }

  Slot kernel(std::string_view name, const std::vector<Argument>& arguments,
              const TensorType& type) {
    const Slot result = file_.add_tensor(type, node_.layer());
    const bool is_aten = name.find("::") == name.npos;
    file_.add_kernel(fmt::format("{}{}{}", is_aten ? "aten::" : "", name,
                                 name.find('.') == name.npos ? ".out" : ""),
                     arguments, {result});
    return result;
  }
  Slot kernel(std::string_view name, const std::vector<Argument>& arguments) {
    return kernel(name, arguments, out());
  }

  Slot permuted(Slot slot, const Shape& order) {
    Transpose op;
    op.order = order;
    return kernel("permute_copy", {slot, order}, op.infer({&file_.type(slot), 1})[0]);
  }

  /// A constant is reordered here, and not on the board.
  Slot permuted_input(size_t index, const Shape& order) {
    const Value& value = graph_.values[node_.inputs[index]];
    if (!value.is_constant()) return permuted(x(index), order);
    Transpose op;
    op.order = order;
    const Tensor from = value.constant();
    const Tensor to = Tensor::zeros(op.infer({&from.type, 1})[0]);
    op.evaluate({&from, 1}, {&to, 1});
    return file_.add_constant(to);
  }

  Slot bounded(Slot slot, const Bounds& bounds) {
    if (bounds.is_open()) return slot;
    require_floats();
    const auto end = [](float at) { return std::isinf(at) ? Argument() : Argument(double{at}); };
    return kernel("clamp", {slot, end(bounds.min), end(bounds.max)}, file_.type(slot));
  }

  Slot padded(Slot slot, const Shape& before, const Shape& after, const Argument& fill) {
    TensorType type = file_.type(slot);
    Shape sides;
    for (int axis = type.rank() - 1; axis >= 0; --axis) {
      sides.insert(sides.end(), {before[axis], after[axis]});
      type.shape[axis] += before[axis] + after[axis];
    }
    return kernel("constant_pad_nd", {slot, sides, fill}, type);
  }

  Slot cast(Slot slot, DType dtype) {
    if (file_.type(slot).dtype == dtype) return slot;
    return kernel("_to_copy", {slot, false, kNone}, {dtype, out().shape});
  }
  Slot cast(Slot slot) { return cast(slot, out().dtype); }

  Slot write(const Convert& op) {
    if (graph_.values[node_.inputs[0]].is_constant()) {
      const Tensor stored = graph_.values[node_.inputs[0]].constant();
      return file_.add_constant(evaluate(graph_, node_, {&stored, 1})[0]);
    }
    if (!in().quant && !out().quant) return cast(x());
    const bool quantises = !in().quant;
    const TensorType& stored = quantises ? out() : in();
    require(is_float((quantises ? in() : out()).dtype) && !stored.quant->is_per_axis() &&
                byte_width(stored.dtype) <= 2,
            "between floats and 8 or 16 bits with one scale");
    require(!quantises || op.ties == Convert::Ties::ToEven, "with ties rounded to even");
    std::vector<Argument> arguments{
        quantises ? cast(x(), DType::F32) : x(), double{stored.quant->scale()},
        int64_t{stored.quant->zero_point()},     int64_t{lowest(stored.dtype)},
        int64_t{highest(stored.dtype)},          int64_t{scalar_type_of(stored.dtype)}};
    if (quantises) return kernel("quantized_decomposed::quantize_per_tensor", arguments);
    arguments.emplace_back(kNone);
    const TensorType reals{DType::F32, out().shape};
    return cast(kernel("quantized_decomposed::dequantize_per_tensor", arguments, reals));
  }

  /// A float beyond the integers' range saturates in our simulation, and is undefined in the
  /// kernel.
  Slot write(const Cast&) { return cast(x()); }

  Slot write(const Reshape&) { return file_.add_view(x(), out().shape); }

  Slot write(const Transpose& op) { return permuted(x(), op.order); }

  Slot write(const Slice& op) {
    Slot slot = x();
    for (int64_t axis = 0; axis < in().rank(); ++axis) {
      const int64_t step = op.size[axis] > 1 ? op.step[axis] : 1;
      TensorType type = file_.type(slot);
      int64_t start = op.start[axis];
      if (step < 0) {
        slot = kernel("flip", {slot, Shape{axis}}, type);
        start = type.shape[axis] - 1 - start;
      }
      if (std::exchange(type.shape[axis], op.size[axis]) == op.size[axis]) continue;
      const int64_t end = std::max(start, start + (op.size[axis] - 1) * std::abs(step) + 1);
      slot = kernel("slice_copy.Tensor_out", {slot, axis, start, end, std::abs(step)}, type);
    }
    return slot;
  }

  Slot write(const Concat& op) {
    require_one_encoding(0, node_.inputs.size());
    std::vector<Slot> parts;
    for (const ValueId id : node_.inputs) parts.push_back(operand_(id));
    return kernel("cat", {parts, op.axis});
  }

  Slot write(const Pad& op) {
    require_one_encoding(0, 1);
    require(op.mode == Pad::Mode::Constant &&
                graph_.values[node_.inputs.back()].is_constant() == (node_.inputs.size() > 1),
            "with a constant");
    const double fill = node_.inputs.size() > 1
                            ? graph_.values[node_.inputs[1]].constant().doubles()[0]
                            : (in().quant ? in().quant->zero_point() : 0);
    return padded(x(), op.before, op.after,
                  is_float(in().dtype) ? Argument(fill) : Argument(static_cast<int64_t>(fill)));
  }

  Slot constant_indices(std::span<const int64_t> indices) {
    return file_.add_constant(Tensor::from_ints({DType::I32, {std::ssize(indices)}}, indices));
  }

  Slot picked(Slot slot, int64_t axis, Slot indices) {
    TensorType type = file_.type(slot);
    type.shape[axis] = file_.type(indices).elements();
    return kernel("index_select", {slot, axis, indices}, type);
  }

  /// The kernel fails on a negative index.
  Slot counted_from_start(Slot indices, int64_t extent) {
    const TensorType type = file_.type(indices);
    const Slot is_negative =
        kernel("lt.Scalar_out", {indices, int64_t{0}}, {DType::Bool, type.shape});
    const Slot moved = kernel("add.Scalar_out", {indices, extent, kOne}, type);
    return kernel("where.self_out", {is_negative, moved, indices}, type);
  }

  Slot write(const Gather& op) {
    require_one_encoding(0, 1);
    require(in(1).dtype == DType::I32 || in(1).dtype == DType::I64, "with int32 or int64 indices");
    const Value& given = graph_.values[node_.inputs[1]];
    Shape known = given.is_constant() ? given.constant().ints() : Shape();
    for (int64_t& index : known) index = gathered_index(index, in().shape[op.axis]);
    const Slot indices =
        given.is_constant()
            ? constant_indices(known)
            : counted_from_start(file_.add_view(x(1), {in(1).elements()}), in().shape[op.axis]);
    return file_.add_view(picked(x(), op.axis, indices), out().shape);
  }

  Slot write(const Select&) {
    require_one_encoding(1, 3);
    return kernel("where.self_out", {x(), x(1), x(2)});
  }

  Slot write(const Unary& op) {
    using enum Unary::Kind;
    require_floats();
    const std::string_view name = kUnaryKinds[static_cast<int>(op.kind)];
    switch (op.kind) {
      case LeakyRelu:
        return kernel(name, {x(), double{op.alpha}});
      case Elu:
        return kernel(name, {x(), double{op.alpha}, kOne, kOne});
      case Gelu:
      case GeluTanh:
        return kernel("gelu", {x(), std::string_view(op.kind == Gelu ? "none" : "tanh")});
      case HardSwish:
      case HardSigmoid:
      case Silu:
        unsupported("ExecuTorch has no kernel for {}", name);
      default:
        return kernel(name, {x()});
    }
  }

  Slot write(const Binary& op) {
    using enum Binary::Kind;
    static const std::map<Binary::Kind, std::string_view> kKernels = {
        {Add, "add"},
        {Sub, "sub"},
        {SquaredDifference, "sub"},
        {Mul, "mul"},
        {Div, "div"},
        {Min, "minimum"},
        {Max, "maximum"},
        {Pow, "pow.Tensor_Tensor_out"},
        {And, "bitwise_and.Tensor_out"},
        {Or, "bitwise_or.Tensor_out"},
        {Xor, "bitwise_xor.Tensor_out"}};
    require(kKernels.contains(op.kind), "as arithmetic, a minimum, a maximum or logic");
    op.kind == Div || op.kind == Pow ? require_floats() : require_plain_numbers();
    const std::string_view name = kKernels.at(op.kind);
    std::vector<Argument> arguments{x(), x(1)};
    if (name == "add" || name == "sub") arguments.emplace_back(kOne);
    const Slot y = kernel(name, arguments);
    return bounded(op.kind == SquaredDifference ? kernel("mul", {y, y}) : y, op.bounds);
  }

  Slot write(const Clamp& op) {
    if (is_float(in().dtype)) return bounded(x(), op.bounds);
    require_one_encoding(0, 1);
    const IntRange range = op.bounds.stored(out());
    return kernel("clamp", {x(), range.min, range.max});
  }

  Slot write(const Compare& op) {
    constexpr const char* kNames[] = {"eq", "ne", "lt", "le", "gt", "ge"};
    require_plain_numbers();
    return kernel(fmt::format("{}.Tensor_out", kNames[static_cast<int>(op.kind)]), {x(), x(1)});
  }

  Slot write(const Softmax& op) {
    require_floats();
    require(op.beta == 1, "without a temperature");
    return kernel("_softmax", {x(), int64_t{in().rank() - 1}, false});
  }

  Slot write(const LogSoftmax&) {
    require_floats();
    return kernel("_log_softmax", {x(), int64_t{in().rank() - 1}, false});
  }

  Slot write(const Reduce& op) {
    using enum Reduce::Kind;
    require(op.kind != Product && !op.axes.empty(), "as a mean, a sum, a maximum or a minimum");
    if (op.kind == Max || op.kind == Min) {
      require_one_encoding(0, 1);
      return kernel(op.kind == Max ? "amax" : "amin", {x(), op.axes, op.keep_axes});
    }
    op.kind == Mean ? require_floats() : require_plain_numbers();
    return kernel(op.kind == Mean ? "mean" : "sum.IntList_out",
                  {x(), op.axes, op.keep_axes, kNone});
  }

  Slot write(const ArgMax& op) {
    require(in().dtype != DType::Bool && !(in().quant && in().quant->is_per_axis()),
            "on numbers with one scale");
    return cast(kernel("argmax", {x(), op.axis, false}, {DType::I64, out().shape}));
  }

  Slot as_batches(size_t index) {
    const Shape& shape = in(index).shape;
    const int64_t batches = element_count(std::span(shape).first(shape.size() - 2));
    return file_.add_view(x(index), {batches, shape.end()[-2], shape.back()});
  }

  Slot write(const MatMul&) {
    require_floats();
    require(std::equal(in().shape.begin(), in().shape.end() - 2, in(1).shape.begin(),
                       in(1).shape.end() - 2),
            "without broadcasting");
    const Slot a = as_batches(0);
    const Slot b = as_batches(1);
    const Shape shape{file_.type(a).shape[0], file_.type(a).shape[1], file_.type(b).shape[2]};
    return file_.add_view(kernel("bmm", {a, b}, out().with_shape(shape)), out().shape);
  }

  Slot write(const FullyConnected& op) {
    require_floats();
    const int64_t count = element_count(std::span(in().shape).first(in().rank() - 1));
    const Slot rows = file_.add_view(x(), {count, in().shape.back()});
    const Slot weights = permuted_input(1, {1, 0});
    const TensorType type = out().with_shape({count, out().shape.back()});
    const Slot y = node_.inputs.size() > 2
                       ? kernel("addmm", {x(2), rows, weights, kOne, kOne}, type)
                       : kernel("mm", {rows, weights}, type);
    return file_.add_view(bounded(y, op.bounds), out().shape);
  }

  /// Gives the input channels first, and the padding that its kernel is still to add on both sides.
  /// Other padding is made with `fill`, if there is one.
  std::pair<Slot, Shape> windowed(const Window& window, const Shape& most_padding,
                                  std::optional<double> fill) {
    require_floats();
    const Slot image = permuted(x(), {0, 3, 1, 2});
    const Shape before{window.y.pad_before, window.x.pad_before};
    const Shape after{window.y.pad_after, window.x.pad_after};
    if (before == after && before[0] <= most_padding[0] && before[1] <= most_padding[1])
      return {image, before};
    require(fill.has_value(), "with the same padding on both sides, of at most half its window");
    return {padded(image, {0, 0, before[0], before[1]}, {0, 0, after[0], after[1]}, *fill), {0, 0}};
  }

  TensorType out_channels_first() const {
    const Shape& shape = out().shape;
    return out().with_shape({shape[0], shape[3], shape[1], shape[2]});
  }

  Slot write(const Conv& op) {
    const auto [rows, columns] = op.window;
    const auto [image, padding] = windowed(op.window, {INT64_MAX, INT64_MAX}, 0);
    const Slot y =
        kernel("convolution",
               {image, permuted_input(1, {0, 3, 1, 2}), node_.inputs.size() > 2 ? x(2) : Argument(),
                Shape{rows.stride, columns.stride}, padding, Shape{rows.dilation, columns.dilation},
                false, Shape{0, 0}, op.groups},
               out_channels_first());
    return permuted(bounded(y, op.bounds), {0, 2, 3, 1});
  }

  Slot write(const Pool& op) {
    const auto [rows, columns] = op.window;
    const bool is_max = op.kind == Pool::Kind::Max;
    const Shape size{op.kernel_height, op.kernel_width};
    const Shape strides{rows.stride, columns.stride};
    const Shape dilations{rows.dilation, columns.dilation};
    require(is_max || dilations == Shape{1, 1}, "without dilation");
    const auto [image, padding] = windowed(op.window, {size[0] / 2, size[1] / 2},
                                           is_max ? std::optional(-HUGE_VAL) : std::nullopt);
    const TensorType type = out_channels_first();
    const Slot y = file_.add_tensor(type, node_.layer());
    if (is_max) {
      file_.add_kernel("aten::max_pool2d_with_indices.out",
                       {image, size, strides, padding, dilations, false},
                       {y, file_.add_tensor({DType::I64, type.shape})});
    } else {
      file_.add_kernel("aten::avg_pool2d.out", {image, size, strides, padding, false, false, kNone},
                       {y});
    }
    return permuted(bounded(y, op.bounds), {0, 2, 3, 1});
  }

  Slot write(const Resize& op) {
    if (op.mode == Resize::Mode::Linear) {
      require_floats();
      require(op.grid != Resize::Grid::Asymmetric, "with half pixels or aligned corners");
      const Slot y = kernel("upsample_bilinear2d.vec_out",
                            {permuted(x(), {0, 3, 1, 2}), Shape{op.height, op.width},
                             op.grid == Resize::Grid::AlignCorners, kNone},
                            out_channels_first());
      return permuted(y, {0, 2, 3, 1});
    }
    require_one_encoding(0, 1);
    Slot slot = x();
    for (const int64_t axis : {1, 2}) {
      const auto sources = nearest_offsets(op.grid, in().shape[axis], out().shape[axis], 1);
      slot = picked(slot, axis, constant_indices(sources));
    }
    return slot;
  }

  FileWriter& file_;
  const Graph& graph_;
  const Node& node_;
  const std::function<Slot(ValueId)>& operand_;
};

}  // namespace

Slot add_kernels(FileWriter& file, const Graph& graph, const Node& node,
                 const std::function<Slot(ValueId)>& operand) {
  return KernelWriter(file, graph, node, operand).run();
}

}  // namespace tg::executorch
