#include "formats/onnx/builder.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/conv_transpose.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/pad.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"

namespace tg::onnx {
namespace {

using namespace ops;

/// Constants may take this much, plus a multiple of the files' size: at one time, and in all.
constexpr int64_t kConstantBudget = int64_t{256} << 20;
constexpr int64_t kKeptPerFileByte = 16;
constexpr int64_t kComputedPerFileByte = 128;
/// A step is a node or a name that is read, or a node or a constant that is made.
constexpr int64_t kMaxSteps = int64_t{1} << 21;
/// The largest input on whose values a model is specialised.
constexpr int64_t kMaxDecidingElements = 64;

/// The budget bounds the time of all other operators, whose work is linear in their tensors.
bool may_take_long(const Op& op) {
  const std::string_view name = op.name();
  return name == Conv::kName || name == ConvTranspose::kName || name == FullyConnected::kName ||
         name == MatMul::kName || name == Pool::kName;
}

}  // namespace

void Import::spend(int64_t count) {
  steps += count;
  if (steps > kMaxSteps) {
    throw PastLimit(
        fmt::format("with its functions and loops written out, it is past the limit of {} nodes, "
                    "operands and constants",
                    kMaxSteps));
  }
}

Builder::Facts& Builder::facts(ValueId id) {
  if (id >= std::ssize(facts_)) facts_.resize(graph_.values.size());
  return facts_[id];
}

const Node* Builder::producer(ValueId id) {
  const std::optional<size_t> index = facts(id).producer;
  return index ? &graph_.nodes[*index] : nullptr;
}

const Node* Builder::dequantised_constant(ValueId id) {
  const Node* node = producer(id);
  return node && node->as<Convert>() && is_constant(node->inputs[0]) ? node : nullptr;
}

ValueId Builder::input(std::string name, TensorType type) {
  verify(type);
  const ValueId id = graph_.add_input(std::move(name), std::move(type));
  facts(id).is_data = parent_ || graph_.type(id).elements() > kMaxDecidingElements;
  return id;
}

ValueId Builder::capture(Builder& owner, ValueId id) {
  if (&owner == this) return id;
  const ValueId outer = parent_->capture(owner, id);
  if (captures_.contains(outer)) return captures_[outer];
  if (parent_->padding(outer))
    unsupported("it reads a tensor from outside whose size depends on the data");
  const Value& value = parent_->graph_.values[outer];
  ValueId inner = 0;
  if (value.is_constant()) {
    inner = constant(value.constant());
    facts(inner).narrow_bits = parent_->narrow_bits(outer);
  } else {
    inner = input(value.name, value.type);
    facts(inner).is_data = !parent_->is_knowable(outer);
    facts(inner).outer = captured_.emplace_back(outer);
  }
  hold(inner);
  return captures_[outer] = inner;
}

void Builder::release(ValueId id) {
  --facts(id).holds;
  drop_if_unheld(id);
}

void Builder::drop_if_unheld(ValueId id) {
  std::shared_ptr<TensorBytes>& data = graph_.values[id].data;
  if (facts(id).holds > 0 || !data) return;
  if (data.use_count() == 1) import_.kept_bytes -= std::ssize(*data);
  data.reset();
}

void Builder::reserve(const TensorType& type) {
  verify(type);
  const int64_t file_bytes = import_.file_bytes + import_.decoder.external_bytes();
  // Evaluation widens narrow elements, so they cost as much time as floats.
  const int64_t work = std::max(type.bytes(), 4 * type.elements());
  if (import_.kept_bytes + type.bytes() > kConstantBudget + kKeptPerFileByte * file_bytes ||
      import_.computed_bytes + work > kConstantBudget + kComputedPerFileByte * file_bytes) {
    unsupported("it computes a constant {}, past the limit for computed constants", describe(type));
  }
  import_.kept_bytes += type.bytes();
  import_.computed_bytes += work;
}

ValueId Builder::constant(Tensor tensor) {
  import_.spend(1);
  const ValueId id = graph_.add_constant(layer_, std::move(tensor));
  facts(id).is_data = false;
  return id;
}

ValueId Builder::decode(std::string_view message) {
  import_.spend(std::ssize(message) >> 14);
  const DecodedTensor decoded = import_.decoder.decode(message);
  reserve(decoded.tensor.type);
  const ValueId id = constant(decoded.tensor);
  facts(id).narrow_bits = decoded.narrow_bits;
  return id;
}

ValueId Builder::table(const TensorType& type, const std::function<double(int64_t)>& element) {
  reserve(type);
  std::vector<double> values(type.elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = element(i);
  const Tensor tensor = Tensor::zeros(type);
  tensor.set_doubles(values);
  return constant(tensor);
}

ValueId Builder::iota(int64_t count, int64_t trailing) {
  Shape extents(trailing + 1, 1);
  extents[0] = count;
  return table({DType::I64, extents}, [](int64_t i) { return static_cast<double>(i); });
}

ValueId Builder::filled(const TensorType& type, double value) {
  if (value != 0) return table(type, [value](int64_t) { return value; });
  reserve(type);
  return constant(Tensor::zeros(type));
}

ValueId Builder::integer(int64_t value) {
  return constant(Tensor::from_ints({DType::I64, {}}, {&value, 1}));
}

ValueId Builder::integers(const std::vector<int64_t>& values) {
  return constant(Tensor::from_ints({DType::I64, {std::ssize(values)}}, values));
}

ValueId Builder::scalar(double value, ValueId like) {
  if (!is_float(dtype(like)) && value != std::trunc(value)) {
    unsupported("it combines {} with the fraction {}", dtype_name(dtype(like)), value);
  }
  Tensor tensor = Tensor::zeros({dtype(like), {}});
  tensor.set_doubles({&value, 1});
  return constant(std::move(tensor));
}

ValueId Builder::add(const Op& op, std::vector<ValueId> operands,
                     std::optional<TensorType> declared) {
  if (std::any_of(operands.begin(), operands.end(), [&](ValueId id) { return padding(id); })) {
    return add_padded(op, std::move(operands), declared);
  }
  const std::vector<TensorType> inputs = graph_.types(operands);
  const TensorType inferred = op.infer(inputs).front();
  const TensorType output = declared.value_or(inferred);
  if (declared) op.verify(inputs, {&output, 1});
  std::vector<Tensor> constants;
  for (const ValueId id : operands) {
    if (is_constant(id)) constants.push_back(contents(id));
  }
  const bool dequantises = op.name() == Convert::kName && inputs[0].quant;
  if (constants.size() < operands.size() || may_take_long(op) || dequantises) {
    const bool is_data =
        may_take_long(op) ||
        !std::all_of(operands.begin(), operands.end(), [&](ValueId id) { return is_knowable(id); });
    const ValueId result = add_node(op, std::move(operands), std::vector{output})[0];
    facts(result).is_data = is_data;
    const bool picks = op.name() == Gather::kName || op.name() == Slice::kName;
    return is_data && picks ? fixed_entries(result) : result;
  }
  verify(output);
  if (const auto why = op.obstacle(inputs, {&output, 1})) unsupported("{}", *why);
  if (op.name() == Reshape::kName ||
      (op.name() == Cast::kName && output.dtype == inputs[0].dtype)) {
    return constant({output, constants[0].storage});
  }
  reserve(output);
  for (const TensorType& input : inputs) import_.spend(input.elements() >> 10);
  return constant(fold(op, constants, output));
}

std::vector<ValueId> Builder::add_node(const Op& op, std::vector<ValueId> operands,
                                       std::optional<std::vector<TensorType>> declared) {
  import_.spend(1 + std::ssize(operands) / 8 + std::ssize(layer_) / 256);
  const std::vector<TensorType> inputs = graph_.types(operands);
  const std::vector<TensorType> outputs = declared ? *std::move(declared) : op.infer(inputs);
  for (const TensorType& output : outputs) verify(output);
  if (const auto why = op.obstacle(inputs, outputs)) unsupported("{}", *why);
  for (const ValueId id : operands) {
    if (padding(id)) unsupported("it cannot take a tensor whose size depends on the data");
    hold(id);
  }
  std::vector<ValueId> results;
  for (const TensorType& output : outputs) {
    facts(results.emplace_back(graph_.add_value(layer_, output))).producer = graph_.nodes.size();
  }
  graph_.nodes.push_back({op.clone(), std::move(operands), results, {layer_}});
  return results;
}

/// Quantised weights are rearranged before their Convert, so that it stays next to its reader.
ValueId Builder::rearrange(const Op& op, ValueId x) {
  const Node* convert = dequantised_constant(x);
  if (!convert) return add(op, {x});
  const ValueId stored = convert->inputs[0];
  if (!op.infer(std::vector{type(stored)})[0].quant) return add(op, {x});
  const ValueId moved = add(op, {stored});
  return add(Convert{}, {moved}, TensorType{dtype(x), shape(moved)});
}

ValueId Builder::compare(Compare::Kind kind, ValueId a, ValueId b) {
  Compare op;
  op.kind = kind;
  return add(op, {a, b});
}

ValueId Builder::select(ValueId condition, ValueId a, ValueId b) {
  return add(Select{}, {condition, a, b});
}

ValueId Builder::gather(ValueId x, int64_t axis, ValueId indices) {
  Gather op;
  op.axis = axis;
  return add(op, {x, indices});
}

ValueId Builder::pad(ValueId x, int64_t axis, int64_t before, int64_t after, double value) {
  if (before == 0 && after == 0) return x;
  expect_axis(axis, type(x));
  Pad op;
  op.before = op.after = Shape(rank(x));
  op.before[axis] = before;
  op.after[axis] = after;
  return value == 0 ? add(op, {x}) : add(op, {x, scalar(value, x)});
}

ValueId Builder::binary(Binary::Kind kind, ValueId a, ValueId b) {
  Binary op;
  op.kind = kind;
  return add(op, {a, b});
}

ValueId Builder::unary(Unary::Kind kind, ValueId x, float alpha, float beta) {
  Unary op;
  op.kind = kind;
  op.alpha = alpha;
  op.beta = beta;
  return add(op, {x});
}

ValueId Builder::clamp(ValueId x, Bounds bounds) {
  Clamp op;
  op.bounds = bounds;
  return add(op, {x});
}

ValueId Builder::reduce(Reduce::Kind kind, ValueId x, std::vector<int64_t> axes, bool keep_axes) {
  if (axes.empty()) return x;
  Reduce op;
  op.kind = kind;
  op.axes = std::move(axes);
  std::sort(op.axes.begin(), op.axes.end());
  op.keep_axes = keep_axes;
  return add(op, {x});
}

ValueId Builder::concat(std::vector<ValueId> parts, int64_t axis) {
  Concat op;
  op.axis = axis;
  return parts.size() == 1 ? parts[0] : add(op, std::move(parts));
}

ValueId Builder::slice(ValueId x, int64_t axis, int64_t start, int64_t size, int64_t step) {
  expect_axis(axis, type(x));
  if (start == 0 && size == shape(x)[axis] && step == 1) return x;
  Slice op;
  op.start.assign(rank(x), 0);
  op.size = shape(x);
  op.step.assign(rank(x), 1);
  op.start[axis] = size == 0 ? 0 : start;
  op.size[axis] = size;
  op.step[axis] = step;
  return add(op, {x});
}

ValueId Builder::pick(ValueId x, int64_t axis, int64_t count,
                      const std::function<int64_t(int64_t)>& source) {
  const TensorType index_type{DType::I32, {count}};
  reserve(index_type);
  const Tensor indices = Tensor::zeros(index_type);
  for (int64_t i = 0; i < count; ++i) indices.as<int32_t>()[i] = static_cast<int32_t>(source(i));
  return gather(x, axis, constant(indices));
}

ValueId Builder::reshape(ValueId x, Shape to) {
  Reshape op;
  op.shape = std::move(to);
  return op.shape == shape(x) ? x : rearrange(op, x);
}

ValueId Builder::transpose(ValueId x, std::vector<int64_t> order) {
  Transpose op;
  op.order = std::move(order);
  return op.order == axes_from(0, rank(x)) ? x : rearrange(op, x);
}

ValueId Builder::cast(ValueId x, DType to, std::optional<Quantisation> quant) {
  const TensorType declared{to, shape(x), std::move(quant)};
  return declared == type(x) ? x : add(Cast{}, {x}, declared);
}

ValueId Builder::broadcast(ValueId x, const Shape& to) {
  const Shape result = broadcast_shape(shape(x), to);
  verify(type(x).with_shape(result));
  Shape from = shape(x);
  from.insert(from.begin(), result.size() - from.size(), 1);
  x = reshape(x, from);
  for (int64_t axis = 0; axis < std::ssize(result); ++axis) {
    if (from[axis] != result[axis]) x = pick(x, axis, result[axis], [](int64_t) { return 0; });
  }
  return x;
}

ValueId Builder::times(ValueId x, double factor) {
  return factor == 1 ? x : binary(Binary::Kind::Mul, x, scalar(factor, x));
}

ValueId Builder::plus(ValueId x, double term) {
  return term == 0 ? x : binary(Binary::Kind::Add, x, scalar(term, x));
}

ValueId Builder::move_axis(ValueId x, int64_t from, int64_t to) {
  expect_axis(from, type(x));
  expect_axis(to, type(x));
  std::vector<int64_t> order = axes_from(0, rank(x));
  order.erase(order.begin() + from);
  order.insert(order.begin() + to, from);
  return transpose(x, order);
}

ValueId Builder::unsqueeze(ValueId x, int64_t axis) {
  Shape to = shape(x);
  expect_range("axis", axis, 0, rank(x));
  to.insert(to.begin() + axis, 1);
  return reshape(x, to);
}

ValueId Builder::at(ValueId x, int64_t axis, int64_t index) {
  const ValueId part = slice(x, axis, index, 1);
  Shape to = shape(part);
  to.erase(to.begin() + axis);
  return reshape(part, to);
}

int64_t span_count(const Shape& shape, int64_t first, std::optional<int64_t> end) {
  const int64_t last = end.value_or(std::ssize(shape));
  if (first < 0 || first > last || last > std::ssize(shape))
    bad_input("shape {} has too few axes", list_text(shape));
  return element_count(std::span(shape).subspan(first, last - first));
}

std::vector<int64_t> axes_from(int64_t first, int64_t end) {
  std::vector<int64_t> axes;
  for (int64_t axis = first; axis < end; ++axis) axes.push_back(axis);
  return axes;
}

int64_t normal_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) bad_input("a tensor of rank {} has no axis {}", rank, axis);
  return axis < 0 ? axis + rank : axis;
}

std::vector<int64_t> normal_axes(std::vector<int64_t> axes, int64_t rank) {
  for (auto at = axes.begin(); at != axes.end(); ++at) {
    *at = normal_axis(*at, rank);
    if (std::find(axes.begin(), at, *at) != at) bad_input("it names axis {} twice", *at);
  }
  return axes;
}

}  // namespace tg::onnx
