#pragma once

#include <fmt/core.h>

#include "graph/graph.hpp"
#include "target/target.hpp"

namespace tg {

/// The node that a constraint is asked about.
struct NodeOnNpu {
  const Graph& graph;
  const Node& node;
  const Npu& npu;
  const Limits& limits = npu.limits;

  const Value& input(size_t index) const { return graph.values[node.inputs[index]]; }
  const TensorType& in() const { return input(0).type; }
  /// For a node without outputs, this is the state that it writes.
  const TensorType& out() const {
    return node.outputs.empty() ? in() : graph.type(node.outputs[0]);
  }
  /// The first input, and further inputs and the output unless they are weights or indices.
  std::vector<TensorType> activations() const;
};

/// What breaks a constraint, or nothing.
using Violation = std::optional<std::string>;

template <class... Args>
Violation unless(bool holds, fmt::format_string<Args...> found, Args&&... args) {
  if (holds) return std::nullopt;
  return fmt::vformat(found, fmt::make_format_args(args...));
}

using OperatorNames = std::vector<std::string_view>;

/// A predicate with the sentence that explains it, in messages and in the manual.
struct Constraint {
  /// A node computes in floats if it reads or writes any.
  enum class Scope : uint8_t { Always, Integers, Floats };

  OperatorNames operators;  ///< Empty for all.
  const char* sentence;     ///< It may name limits, in braces.
  const char* remedy;
  Violation (*check)(const NodeOnNpu&);
  Scope scope = Scope::Always;
};

/// What a back end takes. A node meets the rules in their order, so each may rely on earlier ones.
struct Constraints {
  OperatorNames operators;
  std::vector<Constraint> rules;
};

/// Why `node` cannot run on `npu`: the rule that it breaks, what was found, and a remedy. The
/// compiler can lower every node for which this gives nothing.
std::optional<std::string> npu_obstacle(const Graph& graph, const Node& node, const Npu& npu);
/// The same, for users. A quantised layer that the CPU computes in floats is there for what the NPU
/// lacks in integers, and not for those floats.
std::optional<std::string> cause_on_cpu(const Graph& graph, const Uses& uses, const Node& node,
                                        const Npu& npu);

/// Rewords a reason for a model that has been calibrated, so that --calib is no remedy.
std::string after_calibration(std::string reason);

/// Whether its family has the operator, and its target file does not take that away.
bool has_operator(const Npu& npu, std::string_view name);

/// The operators that an NPU can have, and the rules for them: the source of the manual's table.
std::vector<std::string> npu_operators(const Npu& npu);
struct ConstraintText {
  std::vector<std::string> operators;
  std::string sentence;
  std::string remedy;
};
std::vector<ConstraintText> constraint_texts(const Npu& npu);

}  // namespace tg
