#pragma once

#include "graph/graph.hpp"

namespace tg::tflite {

/// Rewrites a verified graph so that each node but Scratch is exactly one TFLite operator. Values
/// are only appended, and results stay the same, except that TFLite quantises ties away from zero.
/// Float16 is computed in float32.
/// Throws Unsupported with every node that TFLite cannot express.
void expand(Graph& graph);

/// Expands as expand() does, but leaves the nodes that it cannot express. Gives a line for each of
/// those.
std::vector<std::string> expand_where_possible(Graph& graph);

/// The builtin's name for a node of an expanded graph, such as "CONV_2D". Throws Unsupported for a
/// node that stayed.
std::string written_operator(const Graph& graph, const Node& node);

/// After the last operator that reads a tensor, TFLite Micro lends its memory to kernels as
/// scratch, even if it is state. So if state lies in the arena and a CPU operator comes last, the
/// file ends with a SHAPE of the whole arena. This gives that arena, or else nothing.
std::optional<ValueId> arena_to_hold(const Graph& graph);

/// Packed writes the weights that fit 4 bits as INT4. TFLite Micro would unpack those into its
/// arena, so a board's file has none.
enum class Weights : uint8_t { Int8, Packed };

/// The expanded graph as a .tflite file.
Bytes write(Graph graph, Weights weights = Weights::Int8);

}  // namespace tg::tflite
