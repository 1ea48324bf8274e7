#include "formats/tflite/import/importer.hpp"
#include "formats/tflite/import/survey.hpp"
#include "formats/tflite/import/tensor_lists.hpp"
#include "graph/ops/if.hpp"
#include "graph/ops/loop.hpp"
#include "graph/ops/reshape.hpp"

namespace tg::tflite {
namespace {

/// An operand as a value of a sub-graph. A constant stays one, since it may decide a shape.
ValueId hand_in(const Value& outer, Graph& inner, bool may_stay_constant = true) {
  return may_stay_constant && outer.is_constant() ? inner.add_constant(outer.name, outer.constant())
                                                  : inner.add_input(outer.name, outer.type);
}

Subgraph finished(Graph graph) {
  drop_unused_values(graph);
  return std::make_shared<const Graph>(std::move(graph));
}

void expect_same(std::string_view what, const TensorType& first, const TensorType& second) {
  if (first != second) {
    unsupported("{} is {} or {}, but its shape and scale must be fixed", what, describe(first),
                describe(second));
  }
}

void branch(Importer& in, const std::vector<int64_t>& subgraphs) {
  Graph branches[2];
  for (const int side : {0, 1}) {
    std::vector<ValueId> arguments;
    for (size_t i = 1; i < in.input_count(); ++i)
      arguments.push_back(hand_in(in.graph().values[in.input(i)], branches[side]));
    branches[side].outputs = in.surroundings().branch(subgraphs[side], branches[side], arguments);
    if (branches[side].outputs.size() != in.output_count())
      bad_input("its branch has {} outputs", branches[side].outputs.size());
  }
  for (size_t i = 0; i < in.output_count(); ++i) {
    expect_same("a result", branches[0].type(branches[0].outputs[i]),
                branches[1].type(branches[1].outputs[i]));
  }
  ops::If op;
  op.then_graph = finished(std::move(branches[0]));
  op.else_graph = finished(std::move(branches[1]));
  std::vector<ValueId> operands{in.input(0)};
  for (size_t i = 1; i < in.input_count(); ++i) {
    if (!in.graph().values[in.input(i)].is_constant()) operands.push_back(in.input(i));
  }
  for (const ValueId result : in.add_many(op, operands)) in.finish_as(result);
}

void loop(Importer& in, const std::vector<int64_t>& subgraphs) {
  if (in.input_count() != in.output_count())
    bad_input("it has {} inputs and {} outputs", in.input_count(), in.output_count());
  const auto condition = [&](Graph& graph, const std::vector<ValueId>& values) {
    const std::vector<ValueId> results = in.surroundings().call(subgraphs[0], graph, values);
    if (results.size() != 1) bad_input("its condition has {} outputs", results.size());
    return results[0];
  };
  Graph body;
  body.add_input("iteration", {DType::I64});
  std::vector<ValueId> firsts;
  std::vector<ValueId> arguments;
  for (size_t i = 0; i < in.input_count(); ++i) {
    const Value& first = in.graph().values[firsts.emplace_back(in.input(i))];
    arguments.push_back(hand_in(first, body, in.surroundings().passes_on(subgraphs[1], i)));
  }
  const std::vector<ValueId> nexts = in.surroundings().call(subgraphs[1], body, arguments);
  if (nexts.size() != firsts.size()) bad_input("its body has {} outputs", nexts.size());
  for (size_t i = 0; i < nexts.size(); ++i)
    expect_same("a carried value", body.type(arguments[i]), body.type(nexts[i]));
  body.outputs = {condition(body, nexts)};

  const int64_t endless = INT64_MAX;
  std::vector<ValueId> operands{in.constant(Tensor::from_ints({DType::I64}, {&endless, 1})),
                                condition(in.graph(), firsts)};
  std::vector<bool> is_carried;
  for (size_t i = 0; i < nexts.size(); ++i) {
    if (!is_carried.emplace_back(!body.values[arguments[i]].is_constant())) continue;
    operands.push_back(firsts[i]);
    body.outputs.push_back(nexts[i]);
  }
  ops::Loop op;
  op.carried = std::ssize(operands) - 2;
  recover_list_writes(body);
  op.body = finished(std::move(body));
  const std::vector<ValueId> results = in.add_many(op, operands);
  auto result = results.begin();
  for (size_t i = 0; i < firsts.size(); ++i) {
    ops::Reshape copy;
    copy.shape = in.type(firsts[i]).shape;
    is_carried[i] ? in.finish_as(*result++) : in.finish(copy, {firsts[i]});
  }
}

}  // namespace

bool import_control(Importer& in) {
  if (in.code() != Code::IF && in.code() != Code::WHILE) return false;
  (in.code() == Code::IF ? branch : loop)(in, called_subgraphs(in.source(), in.code()));
  return true;
}

}  // namespace tg::tflite
