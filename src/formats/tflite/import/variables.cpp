#include "formats/tflite/import/variables.hpp"

#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/select.hpp"

namespace tg::tflite {

std::string variable_name(const fb::Operator& op) {
  const auto* options = op.builtin_options_as_VarHandleOptions();
  if (!options) bad_input("it lacks its options");
  const std::string container = text(options->container());
  const std::string name = text(options->shared_name());
  return container.empty() && !name.empty() ? name : container + ":" + name;
}

void Variables::initialise(const std::string& name, const Value& contents) {
  if (!contents.is_constant()) unsupported("the first contents of {} are computed", quote(name));
  (states_.contains(name) ? late_contents_ : first_contents_)[name] = contents.constant();
}

void Variables::initialise_late(Graph& graph) {
  for (const auto& [name, contents] : std::exchange(late_contents_, {})) {
    const TensorType type = graph.type(states_.at(name));
    if (type.dtype != contents.type.dtype || type.shape != contents.type.shape) {
      unsupported("{} is {}, but its first contents are {}", quote(name), describe(type),
                  describe(contents.type));
    }
    const Tensor untouched = Tensor::zeros(type);
    ops::Scratch().evaluate({}, {&untouched, 1});
    if (!changed_.contains(name) && *untouched.storage == *contents.storage) continue;
    // A further variable remembers that the first inference is over.
    const std::string flag = name + "/initialised";
    const TensorType boolean{DType::Bool};
    write(graph, name,
          graph.add_node(ops::Select{},
                         {read(graph, flag, {flag, boolean}), read(graph, name, {name, type}),
                          graph.add_constant(name + "/first", {type, contents.storage})},
                         name));
    write(graph, flag, graph.add_constant(flag, Tensor::from_bytes(boolean, {1})));
  }
}

ValueId Variables::state(Graph& graph, const std::string& name, TensorType type) {
  if (const auto known = states_.find(name); known != states_.end()) return known->second;
  auto scratch = std::make_shared<ops::Scratch>();
  scratch->is_state = true;
  scratch->variable = name;
  Node node{scratch, {}, {}, {name}};
  if (const auto first = first_contents_.find(name); first != first_contents_.end()) {
    type = first->second.type;
    changed_.insert(name);
    node.inputs = {graph.add_constant(name + "/first", first->second)};
  }
  node.outputs = {graph.add_value(name, std::move(type))};
  return states_[name] = graph.nodes.emplace_back(std::move(node)).outputs[0];
}

ValueId Variables::read(Graph& graph, const std::string& name, Value result) {
  const ValueId source = state(graph, name, result.type);
  result.type.shape = graph.type(source).shape;
  const auto id = static_cast<ValueId>(graph.values.size());
  graph.nodes.push_back({std::make_shared<ops::ReadState>(), {source}, {id}, {result.name}});
  graph.values.push_back(std::move(result));
  return id;
}

void Variables::write(Graph& graph, const std::string& name, ValueId value) {
  const ValueId target = state(graph, name, graph.type(value));
  changed_.insert(name);
  graph.nodes.push_back({std::make_shared<ops::WriteState>(), {target, value}, {}, {name}});
}

}  // namespace tg::tflite
