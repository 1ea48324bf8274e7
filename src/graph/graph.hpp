#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "graph/op.hpp"

namespace tg {

/// An index into Graph::values.
using ValueId = int32_t;

struct Value {
  /// Names of a graph's inputs and outputs are the user's, and stay. Others are for messages.
  std::string name;
  TensorType type;
  /// A constant's contents. Graphs share them, so they never change.
  std::shared_ptr<TensorBytes> data;
  /// Where a compiled model keeps this value in its arena.
  std::optional<int64_t> arena_offset;
  /// For an input that the model was specialised on: the only contents that it may be given.
  std::shared_ptr<TensorBytes> required;
  /// For a float constant that the model stores quantised: those numbers. Writers, the quantiser
  /// and the CPU back end use them.
  std::optional<Tensor> origin;
  /// For an input or output whose size the source model leaves open: each axis's name there, which
  /// is empty for a fixed axis and "?" for an open one without a name.
  std::vector<std::string> open_axes;

  bool is_constant() const { return data != nullptr; }
  Tensor constant() const { return {type, data}; }
};

struct Node {
  std::shared_ptr<const Op> op;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  /// The layers of the user's model that this node came from, the main one first.
  std::vector<std::string> sources;

  /// The operator if it is a T, else null.
  template <class T>
  const T* as() const {
    return op && op->identity() == &T::kName ? static_cast<const T*>(op.get()) : nullptr;
  }
  Traits traits() const { return op ? op->traits() : Traits{}; }
  std::string layer() const { return sources.empty() ? std::string() : sources.front(); }
};

/// Names a node for messages, as in "Conv 'stem/conv'".
std::string describe(const Node& node);

/// Typed values and the operators between them, in an order in which they can run. Each value that
/// is read is an input, a constant, or the output of exactly one earlier node. Shapes are fixed,
/// and spatial operators are channels last.
struct Graph {
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;

  const TensorType& type(ValueId id) const { return values[id].type; }
  std::vector<TensorType> types(std::span<const ValueId> ids) const;

  ValueId add_value(std::string name, TensorType type);
  ValueId add_input(std::string name, TensorType type);
  ValueId add_constant(std::string name, Tensor tensor);

  /// Appends a node with one output, of the inferred type. `layer` names the node and the value.
  ValueId add_node(std::shared_ptr<const Op> op, std::vector<ValueId> operands, std::string layer);
  template <std::derived_from<Op> T>
  ValueId add_node(T op, std::vector<ValueId> operands, std::string layer) {
    return add_node(std::make_shared<const T>(std::move(op)), std::move(operands),
                    std::move(layer));
  }
};

/// Who makes and who reads each value, by index into Graph::nodes.
struct Uses {
  static constexpr int kNoProducer = -1;

  explicit Uses(const Graph& graph);

  std::vector<int> producer;
  std::vector<std::vector<int>> readers;  ///< Ascending, once per operand.
  std::vector<bool> is_output;
};

/// Refuses, as bad input, a graph that breaks the rules above or those of one of its operators.
void verify(const Graph& graph);

/// A line for each node of a verified graph that has no reference evaluation.
std::vector<std::string> evaluation_obstacles(const Graph& graph);

/// Whether a node has outputs, all empty. It is then not evaluated: an empty tensor's other extents
/// may be huge, and operators take time by extent.
bool gives_nothing(const Graph& graph, const Node& node);

/// Evaluates one node of a verified graph with the reference code.
std::vector<Tensor> evaluate(const Graph& graph, const Node& node, Tensors inputs);

/// Evaluates a whole verified graph with the reference code.
std::vector<Tensor> evaluate(const Graph& graph, Tensors inputs);

/// How deep graphs may lie within graphs.
inline constexpr int kMaxNesting = 32;

/// The graphs within `op`, in the order of its fields.
std::vector<Subgraph> subgraphs(const Op& op);

/// A copy of `op` after `change` has seen each of its sub-graphs, whose inputs and outputs must
/// stay.
std::unique_ptr<Op> with_changed_subgraphs(const Op& op, const std::function<void(Graph&)>& change);

/// The evaluation obstacles of all sub-graphs of `op` as one sentence, or nothing.
std::optional<std::string> subgraph_obstacle(const Op& op);

/// Drops the values that nothing refers to. This changes ValueIds.
void drop_unused_values(Graph& graph);

}  // namespace tg
