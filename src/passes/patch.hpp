#pragma once

#include "graph/graph.hpp"

namespace tg::passes {

/// The graph as a rewrite sees it: everything up to the node that it is asked about.
class View {
 public:
  virtual ~View() = default;

  virtual const Value& value(ValueId id) const = 0;
  virtual ValueId value_count() const = 0;
  /// Null for inputs and constants, and for nodes that must stay as they are.
  virtual const Node* producer(ValueId id) const = 0;
  /// How often nodes read the value, plus how often it is an output.
  virtual int64_t use_count(ValueId id) const = 0;
  /// The readers that come before the node in question.
  virtual std::vector<const Node*> earlier_readers(ValueId id) const = 0;
  virtual bool is_input(ValueId id) const = 0;
  virtual bool is_output(ValueId id) const = 0;

  const TensorType& type(ValueId id) const { return value(id).type; }
  bool is_constant(ValueId id) const { return value(id).is_constant(); }
  /// The producer of a value that is used once, so that it may be changed to suit that use.
  const Node* private_producer(ValueId id) const {
    return use_count(id) == 1 ? producer(id) : nullptr;
  }
  /// The producer if its operator is a T.
  template <class T>
  const Node* producer_of_kind(ValueId id) const {
    const Node* node = producer(id);
    return node && node->as<T>() ? node : nullptr;
  }
};

/// New nodes and constants that take the place of one node. They may read anything that is
/// computed before that node. What nothing reads afterwards is removed by the driver.
class Patch {
 public:
  Patch(const View& view, const Node& replaced);

  /// The type of a value of the graph or of this patch.
  TensorType type(ValueId id) const;

  /// Later nodes stand for `main` and the replaced node together.
  void merge_sources(const Node& main);

  ValueId add_constant(Tensor tensor);
  /// The output has the inferred type unless one is declared.
  ValueId add_node(const Op& op, std::vector<ValueId> operands,
                   std::optional<TensorType> declared = std::nullopt);
  std::vector<ValueId> add_node_with_outputs(const Op& op, std::vector<ValueId> operands,
                                             const std::vector<TensorType>& outputs);
  /// Adds the nodes of another graph, and gives its outputs.
  std::vector<ValueId> add_graph(const Graph& graph, const std::vector<ValueId>& inputs);
  ValueId add_reshape(ValueId x, Shape shape);
  ValueId add_transpose(ValueId x, std::vector<int64_t> order);

  /// Says what stands for the replaced node's next output; it must have that output's type.
  Patch&& yield(ValueId result);
  /// Yields a new node with the type of that output.
  Patch&& yield(const Op& op, std::vector<ValueId> operands);

  /// The ids of the new values follow on from the graph's.
  std::vector<Value> values;
  std::vector<Node> nodes;
  std::vector<ValueId> results;
  /// The sources of the nodes that are added next; at first the replaced node's.
  std::vector<std::string> sources;

 private:
  ValueId add_value(TensorType type, std::shared_ptr<TensorBytes> data);

  const View* view_;
  const Node* replaced_;
};

/// Looks at a node and what leads to it. Rewrites of integer nodes must be bit-exact.
using RewriteFunction = std::function<std::optional<Patch>(const View&, const Node&)>;

struct Rewrite {
  std::string_view name;
  RewriteFunction function;
};

}  // namespace tg::passes

/// A Rewrite that has its function's name.
#define TG_REWRITE(function) (::tg::passes::Rewrite{#function, function})
