#include "graph/ops/delegate.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {

void Delegate::fields(FieldVisitor& visitor) {
  visitor.field("instruction_set", backend);
  visitor.field("layer_table", layer_table);
  visitor.field("own_operands", own_operands);
  visitor.field("is_isolated", is_isolated);
}

std::vector<TensorType> Delegate::infer(Types) const { return {}; }

std::optional<std::string> Delegate::obstacle(Types, Types) const {
  return fmt::format("it is already compiled for {}", printable(backend));
}

void Delegate::verify(Types inputs, Types outputs) const {
  expect_range("count of own operands", own_operands, 0, kMaxAttribute - 1);
  expect_inputs(inputs, first_data(), kMaxAttribute);
  if (outputs.empty()) bad_input("has no outputs");
}

void Delegate::evaluate(Tensors, Tensors) const { unsupported("{}", *obstacle({}, {})); }

}  // namespace tg::ops

tg::ValueId tg::npu_input(const Node& delegate, int position) {
  if (delegate.as<ops::Delegate>()->first_data() != ops::npu_operand::kFirstData)
    bad_input("{} lacks the operands of an NPU's program", describe(delegate));
  return delegate.inputs[position];
}

bool tg::is_isolated_call(const Node& node) {
  return node.as<ops::Delegate>() && node.as<ops::Delegate>()->is_isolated;
}

bool tg::has_isolated_calls(const Graph& graph) {
  return std::ranges::any_of(graph.nodes, is_isolated_call);
}

const tg::Value* tg::fast_constants_of(const Graph& graph, const Node& delegate) {
  constexpr size_t kFirst = ops::npu_operand::kFirstData;
  if (delegate.as<ops::Delegate>()->first_data() != kFirst || delegate.inputs.size() == kFirst)
    return nullptr;
  const Value& first = graph.values[delegate.inputs[kFirst]];
  return first.is_constant() ? &first : nullptr;
}
