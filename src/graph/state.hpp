#pragma once

#include "graph/graph.hpp"

// State is what a model keeps from one inference to the next. However it arrives, it is the output
// of a Scratch node. A variable is state that only ReadState and WriteState take; the other kind
// belongs to an Lstm, an Svdf, a CachedAttention or a compiled part, which changes it in place.
namespace tg {

/// Whether the node is a Scratch that holds state.
bool is_state(const Node& node);
bool is_variable(const Node& node);
/// Whether the node is a ReadState or a WriteState.
bool accesses_variable(const Node& node);
/// Whether it is one of those, an Lstm, an Svdf or a CachedAttention.
bool takes_state(const Node& node);

/// At any depth of the graph.
bool has_state(const Graph& graph);
/// By value.
std::vector<bool> state_values(const Graph& graph);
/// The state that compiled parts take, each once.
std::vector<ValueId> delegated_states(const Graph& graph);

/// Whether each inference is one step of a stream. That is so unless all state belongs to LSTMs
/// that take several steps at once, whose samples are usually whole sequences by themselves.
bool is_streaming(const Graph& graph);

/// Whether a Scratch starts with the contents that it would have without an input.
bool starts_by_default(const Graph& graph, const Node& scratch);

/// Appends a variable that starts as real zeros, and the node that reads it. Gives both values.
/// `name` is also that of their layer.
std::pair<ValueId, ValueId> add_variable(Graph& graph, const std::string& name, TensorType type);
void add_write(Graph& graph, ValueId variable, ValueId contents);

}  // namespace tg
