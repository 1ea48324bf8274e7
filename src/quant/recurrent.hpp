#pragma once

#include "graph/graph.hpp"
#include "quant/scheme.hpp"

// The layers that keep their state within themselves: Lstm and Svdf.
namespace tg::quant {

/// Whether the node is such a layer in float32, with constant weights and a state of its own.
bool is_float_recurrence(const Graph& graph, const Node& node);
bool has_float_recurrence(const Graph& graph);

/// Whether the node is a float recurrence that every stock runtime has as one int8 operator. An
/// LSTM must have four gates, tanh, and no peepholes, projection or normalisation.
bool has_fused_int8_form(const Graph& graph, const Node& node);

/// What becomes of a float LSTM before it is quantised.
enum class LstmForm : uint8_t { AsItIs, FusedWherePossible, Unrolled };
LstmForm lstm_form_for(Precision activations);

/// Writes LSTMs out step by step, as `form` says, with their states in variables.
void unroll_lstms(Graph& graph, LstmForm form);

/// Appends to `graph` the int8 form of a node for which has_fused_int8_form() holds, and gives its
/// states integer types. `graph` has the node's values; `x` is the int8 input, whose real numbers
/// it may fill, and `result` is the int8 output.
void add_fused_int8(Graph& graph, const Node& node, ValueId x, ValueId result, int weight_bits);

/// The node with the 8-bit weights that its float ones came from, if it has such a hybrid form.
Node with_stored_weights(Graph& graph, Node node);

}  // namespace tg::quant
