// Rules for indices and counters, which ONNX keeps in int64 and TFLite Micro in int32.

#include <algorithm>

#include "graph/ops/cast.hpp"
#include "graph/ops/gather.hpp"
#include "graph/ops/loop.hpp"
#include "legalise/host/rewrites.hpp"
#include "passes/arithmetic.hpp"

namespace tg::legalise {
namespace {

bool is_cast(const View& view, const Node* node, DType from, DType to) {
  return node && node->as<ops::Cast>() && view.type(node->inputs[0]).dtype == from &&
         view.type(node->outputs[0]).dtype == to;
}

/// Computes int64 values anew in int32, from as far back as they are int64.
class Narrower {
 public:
  Narrower(const View& view, Patch& patch) : view_(view), patch_(patch) {}

  /// Nothing if the value may not fit. An index fits, since one that does not is an error anyway.
  std::optional<ValueId> narrowed(ValueId id, bool is_index) {
    if (view_.type(id).dtype != DType::I64) return id;
    if (!done_.contains(id)) {
      const std::optional<ValueId> made = make(id, is_index);
      if (!made) return std::nullopt;
      done_[id] = *made;
    }
    return done_[id];
  }

  /// The node's outputs, in int32 where they were int64.
  std::optional<std::vector<ValueId>> repeated(const Node& node, bool is_index) {
    // A sum that is a valid index in the end is right in its low 32 bits.
    const auto* binary = node.as<ops::Binary>();
    const bool adds = binary && (binary->kind == ops::Binary::Kind::Add ||
                                 binary->kind == ops::Binary::Kind::Sub);
    const bool passes_indices_on =
        is_index && (node.traits().selects_stored_numbers || node.as<ops::Cast>() || adds);
    std::vector<TensorType> outputs;
    for (const ValueId id : node.outputs) {
      TensorType& type = outputs.emplace_back(view_.type(id));
      if (type.dtype != DType::I64) continue;
      if (!passes_indices_on &&
          !unwrapped_interval(view_, node, outputs.size() - 1).fits(DType::I32))
        return std::nullopt;
      type.dtype = DType::I32;
    }
    std::vector<ValueId> operands;
    for (const ValueId id : node.inputs) {
      const bool picks = node.as<ops::Gather>() && operands.size() == 1;
      const std::optional<ValueId> operand = narrowed(id, picks || passes_indices_on);
      if (!operand) return std::nullopt;
      operands.push_back(*operand);
    }
    if (node.as<ops::Cast>() && patch_.type(operands[0]) == outputs[0]) return operands;
    patch_.sources = node.sources;
    return patch_.add_node_with_outputs(*node.op, operands, outputs);
  }

 private:
  std::optional<ValueId> make(ValueId id, bool is_index) {
    const Value& value = view_.value(id);
    if (value.is_constant()) {
      if (value.type.elements() > 0 && !interval_of(view_, id).fits(DType::I32))
        return std::nullopt;
      return patch_.add_constant(
          Tensor::from_ints({DType::I32, value.type.shape}, value.constant().ints()));
    }
    if (const Node* node = view_.producer(id)) {
      const auto outputs = subgraphs(*node->op).empty() ? repeated(*node, is_index) : std::nullopt;
      if (!outputs) return std::nullopt;
      return (*outputs)[std::ranges::find(node->outputs, id) - node->outputs.begin()];
    }
    if (!view_.is_input(id) || !is_index) return std::nullopt;
    // With one reader, the input's cast is left to the application.
    for (const Node* reader : view_.earlier_readers(id)) {
      if (is_cast(view_, reader, DType::I64, DType::I32)) return reader->outputs[0];
    }
    return add_cast(patch_, id, DType::I32);
  }

  const View& view_;
  Patch& patch_;
  std::map<ValueId, ValueId> done_;
};

ValueId add_logic(Graph& graph, ops::Binary::Kind kind, ValueId a, ValueId b) {
  ops::Binary op;
  op.kind = kind;
  return graph.add_node(op, {a, b}, graph.values[a].name);
}

Tensor int32_scalar(int64_t value) { return Tensor::from_ints({DType::I32}, {&value, 1}); }

/// The body with an int32 counter as its last carried value, and the limit as its last captured.
Graph counting_body(const ops::Loop& loop) {
  Graph body = *loop.body;
  const ValueId iteration = body.inputs[0];
  const ValueId counter = body.add_value("counter", {DType::I32});
  const ValueId limit = body.add_input("limit", {DType::I32});
  body.inputs[0] = body.add_value("unused", body.type(iteration));
  body.inputs.insert(body.inputs.begin() + 1 + loop.carried, counter);
  const Uses uses(body);
  if (uses.is_output[iteration] || !uses.readers[iteration].empty()) {
    body.nodes.insert(body.nodes.begin(),
                      {std::make_shared<ops::Cast>(), {counter}, {iteration}, {"counter"}});
  }
  const ValueId next =
      add_logic(body, ops::Binary::Kind::Add, counter, body.add_constant("one", int32_scalar(1)));
  ops::Compare less;
  less.kind = ops::Compare::Kind::Less;
  body.outputs[0] = add_logic(body, ops::Binary::Kind::And, body.outputs[0],
                              body.add_node(less, {next, limit}, "counter"));
  body.outputs.push_back(next);
  return body;
}

}  // namespace

bool reads_widened_indices(const View& view, const Node& node) {
  return std::ranges::any_of(node.inputs, [&](ValueId id) {
    return is_cast(view, view.producer(id), DType::I32, DType::I64);
  });
}

Result in_int32(const View& view, const Node& node, const Limits&) {
  const auto is_long = [&](ValueId id) {
    return view.type(id).dtype == DType::I64 && !view.type(id).quant && !view.is_constant(id);
  };
  if (is_cast(view, &node, DType::I32, DType::I64) ||
      (std::ranges::none_of(node.inputs, is_long) && std::ranges::none_of(node.outputs, is_long)))
    return std::nullopt;
  Patch patch(view, node);
  const auto outputs = Narrower(view, patch).repeated(node, false);
  if (!outputs) return std::nullopt;
  patch.sources = node.sources;
  for (size_t i = 0; i < outputs->size(); ++i) {
    const bool was_long = view.type(node.outputs[i]).dtype == DType::I64;
    patch.yield(was_long && view.use_count(node.outputs[i]) > 0
                    ? add_cast(patch, (*outputs)[i], DType::I64)
                    : (*outputs)[i]);
  }
  return patch;
}

Result count_in_int32(const View& view, const Node& node, const Limits&) {
  const auto* loop = node.as<ops::Loop>();
  if (!loop || std::ssize(loop->body->outputs) > loop->carried + 1 ||
      view.type(node.inputs[1]).dtype != DType::Bool ||
      loop->body->type(loop->body->outputs[0]).dtype != DType::Bool)
    return std::nullopt;
  const Uses uses(*loop->body);
  const ValueId iteration = loop->body->inputs[0];
  const bool is_endless = interval_of(view, node.inputs[0]).min > ops::kMaxIterations;
  if (is_endless && uses.readers[iteration].empty() && !uses.is_output[iteration] &&
      view.use_count(node.outputs.back()) == 0)
    return std::nullopt;
  Patch patch(view, node);
  // A limit counts as an index: the model cannot run that often anyway.
  std::optional<ValueId> limit = is_endless ? patch.add_constant(int32_scalar(INT32_MAX))
                                            : Narrower(view, patch).narrowed(node.inputs[0], true);
  if (!limit || patch.type(*limit).dtype != DType::I32) return std::nullopt;
  limit = patch.add_reshape(*limit, {});
  patch.sources = node.sources;
  ops::Loop counting = *loop;
  counting.body = std::make_shared<const Graph>(counting_body(*loop));
  ++counting.carried;
  std::vector<ValueId> operands = node.inputs;
  operands[0] = passes::add_filled(patch, {DType::I64}, INT32_MAX);
  operands[1] = passes::add_binary(patch, ops::Binary::Kind::And, node.inputs[1],
                                   add_comparison(patch, ops::Compare::Kind::Greater, *limit, 0));
  operands.insert(operands.begin() + 2 + loop->carried, patch.add_constant(int32_scalar(0)));
  operands.push_back(*limit);
  std::vector<TensorType> types;
  for (const ValueId id : operands) types.push_back(patch.type(id));
  patch.results = patch.add_node_with_outputs(counting, operands, counting.infer(types));
  patch.results.pop_back();
  if (view.use_count(node.outputs.back()) > 0)
    patch.results.back() = add_cast(patch, patch.results.back(), DType::I64);
  return patch;
}

Result wrap_negative_indices(const View& view, const Node& node, const Limits&) {
  const auto* gather = node.as<ops::Gather>();
  if (!gather) return std::nullopt;
  const ValueId indices = node.inputs[1];
  if (view.is_constant(indices) || view.type(indices).dtype != DType::I32 ||
      interval_of(view, indices).min >= 0)
    return std::nullopt;
  Patch patch(view, node);
  const ValueId is_negative =
      add_cast(patch, add_comparison(patch, ops::Compare::Kind::Less, indices, 0), DType::I32);
  const auto extent = static_cast<double>(view.type(node.inputs[0]).shape[gather->axis]);
  const ValueId shift = passes::add_with_scalar(patch, ops::Binary::Kind::Mul, is_negative, extent);
  return patch.yield(
      *gather, {node.inputs[0], passes::add_binary(patch, ops::Binary::Kind::Add, indices, shift)});
}

}  // namespace tg::legalise
