#include "graph/alone.hpp"

namespace tg {

Graph node_alone(Node node, const ValueOf& value) {
  Graph alone;
  for (ValueId& id : node.inputs) {
    const Value& operand = alone.values.emplace_back(value(id));
    id = static_cast<ValueId>(alone.values.size()) - 1;
    if (!operand.is_constant()) alone.inputs.push_back(id);
  }
  for (ValueId& id : node.outputs)
    id = alone.outputs.emplace_back(alone.add_value(value(id).name, value(id).type));
  alone.nodes.push_back(std::move(node));
  return alone;
}

}  // namespace tg
