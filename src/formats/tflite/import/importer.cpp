#include "formats/tflite/import/importer.hpp"

#include <algorithm>

#include "graph/ops/convert.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/transpose.hpp"

namespace tg::tflite {

Importer::Importer(Graph& graph, const fb::Operator& op, Code code, std::vector<ValueId> inputs,
                   std::vector<Value> results, int64_t& fold_budget, Surroundings& surroundings)
    : graph_(graph),
      op_(op),
      code_(code),
      inputs_(std::move(inputs)),
      results_(std::move(results)),
      fold_budget_(fold_budget),
      surroundings_(surroundings) {}

ValueId Importer::input(size_t index) const {
  if (!has_input(index)) bad_input("it lacks input {}", index);
  return inputs_[index];
}

std::vector<int64_t> Importer::ints(size_t index) const {
  const Value& value = graph_.values[input(index)];
  if (is_float(value.type.dtype))
    bad_input("its input {} is {}, expected integers", index, describe(value.type));
  if (!value.is_constant())
    unsupported("its input {} decides a shape, but is known only at run time", index);
  std::vector<int64_t> values = value.constant().ints();
  // Beyond this range they all mean "to the end", and arithmetic on them could overflow.
  for (int64_t& number : values) number = std::clamp<int64_t>(number, INT32_MIN, INT32_MAX);
  return values;
}

std::vector<int64_t> Importer::ints(size_t index, size_t count) const {
  std::vector<int64_t> values = ints(index);
  if (values.size() != count)
    bad_input("its input {} has {} numbers, expected {}", index, values.size(), count);
  return values;
}

const std::string& Importer::layer() const {
  if (outputs_.size() >= results_.size()) bad_input("it has only {} outputs", results_.size());
  return results_[outputs_.size()].name;
}

ValueId Importer::constant(Tensor tensor) {
  return graph_.add_constant(layer() + "/constant", std::move(tensor));
}

ValueId Importer::add(const Op& op, std::vector<ValueId> operands) {
  return emit(op, std::move(operands), nullptr);
}

ValueId Importer::add(const Op& op, std::vector<ValueId> operands, const TensorType& like) {
  const Value step{layer() + "/" + std::string(op.name()), like};
  return emit(op, std::move(operands), &step);
}

ValueId Importer::scalar(double value, DType dtype) {
  const Tensor tensor = Tensor::zeros({dtype});
  tensor.set_doubles({&value, 1});
  return constant(tensor);
}

std::vector<ValueId> Importer::add_many(const Op& op, std::vector<ValueId> operands) {
  Node node{op.clone(), std::move(operands), {}, {layer()}};
  for (TensorType& type : op.infer(graph_.types(node.inputs))) {
    verify(type);
    node.outputs.push_back(
        graph_.add_value(layer() + "/" + std::string(op.name()), std::move(type)));
  }
  return graph_.nodes.emplace_back(std::move(node)).outputs;
}

void Importer::finish_as(ValueId value) {
  graph_.values[value].name = layer();
  graph_.values[value].arena_offset = results_[outputs_.size()].arena_offset;
  outputs_.push_back(value);
}

ValueId Importer::reshape(ValueId value, Shape shape) {
  if (graph_.type(value).shape == shape) return value;
  ops::Reshape op;
  op.shape = std::move(shape);
  return add(op, {value});
}

ValueId Importer::slice(ValueId value, int axis, int64_t start, int64_t count, int64_t step) {
  ops::Slice op;
  op.size = type(value).shape;
  op.start.assign(op.size.size(), 0);
  op.step.assign(op.size.size(), 1);
  op.start[axis] = start;
  op.size[axis] = count;
  op.step[axis] = step;
  return add(op, {value});
}

ValueId Importer::transpose(ValueId value, std::vector<int64_t> order) {
  ops::Transpose op;
  op.order = std::move(order);
  return std::ranges::is_sorted(op.order) ? value : add(op, {value});
}

ValueId Importer::binary(ops::Binary::Kind kind, ValueId a, ValueId b) {
  return add(of_kind<ops::Binary>(kind), {a, b});
}

void Importer::reserve(const TensorType& type) {
  if (type.bytes() > fold_budget_)
    unsupported("it needs a table of {} bytes, far more than the file holds", type.bytes());
  fold_budget_ -= type.bytes();
}

ValueId Importer::iota(Shape shape) {
  const TensorType type{DType::I32, std::move(shape)};
  reserve(type);
  return constant(Tensor::from_ints(type, ops::progression<Shape>(type.elements(), 0, 1)));
}

void Importer::finish_copy(ValueId value, Shape shape) {
  ops::Reshape op;
  op.shape = std::move(shape);
  finish(op, {value});
}

void Importer::finish(const Op& op, std::vector<ValueId> operands) {
  const Value* result = results_.data() + outputs_.size();
  outputs_.push_back(emit(op, std::move(operands), result));
}

// Shape arithmetic must be known here, and weights should arrive as constants. The rest is left to
// the passes.
bool Importer::should_fold(const Node& node) const {
  constexpr int64_t kLongestShape = 64;
  bool is_small = true;
  for (const ValueId id : node.inputs) {
    if (!graph_.values[id].is_constant()) return false;
    is_small &= graph_.type(id).elements() <= kLongestShape;
  }
  const TensorType& output = graph_.type(node.outputs[0]);
  const bool widens_halves =
      node.as<ops::Convert>() && graph_.type(node.inputs[0]).dtype == DType::F16;
  return output.bytes() <= fold_budget_ &&
         (node.traits().rearranges || widens_halves ||
          (is_small && !output.quant && output.elements() <= kLongestShape));
}

ValueId Importer::emit(const Op& op, std::vector<ValueId> operands, const Value* result) {
  return std::ranges::any_of(operands, [&](ValueId id) { return padding(id).has_value(); })
             ? emit_padded(op, std::move(operands), result)
             : emit_whole(op, std::move(operands), result);
}

ValueId Importer::emit_whole(const Op& op, std::vector<ValueId> operands, const Value* result) {
  const std::string& source = layer();
  const std::vector<TensorType> types = graph_.types(operands);
  Value value = result ? *result : Value{source + "/" + std::string(op.name())};
  const TensorType inferred = op.infer(types)[0];
  value.type = result ? result->type.with_shape(inferred.shape) : inferred;
  verify(value.type);
  if (const auto why = op.obstacle(types, {&value.type, 1})) unsupported("{}", *why);

  const auto id = static_cast<ValueId>(graph_.values.size());
  graph_.values.push_back(std::move(value));
  Node node{op.clone(), std::move(operands), {id}, {source}};
  if (!should_fold(node)) {
    graph_.nodes.push_back(std::move(node));
    return id;
  }
  std::vector<Tensor> constants;
  for (const ValueId operand : node.inputs) constants.push_back(graph_.values[operand].constant());
  graph_.values[id].data = evaluate(graph_, node, constants)[0].storage;
  graph_.values[id].arena_offset.reset();
  fold_budget_ -= graph_.type(id).bytes();
  return id;
}

ops::Bounds bounds_of(fb::Activation activation) {
  for (const auto& [known, bounds] : kActivations) {
    if (known == activation) return bounds;
  }
  unsupported("its fused activation is not a clamp");
}

int64_t resolve_axis(int64_t axis, int64_t rank) {
  ops::expect_range("axis", axis, -rank, rank - 1);
  return axis < 0 ? axis + rank : axis;
}

}  // namespace tg::tflite
