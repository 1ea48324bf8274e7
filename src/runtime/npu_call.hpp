#pragma once

#include "cpu/executor.hpp"
#include "npu/instruction_set.hpp"
#include "npu/program/program.hpp"
#include "runtime/package.hpp"

namespace tg {

/// Whether a program must also pass sim::check_strictly(). Without that, it is only kept within its
/// memory.
enum class Checks : uint8_t { Strict, BoundsOnly };

/// The verified program of a Delegate node of `graph`, with its layers' names if the file has them.
Program decode_call(const Graph& graph, const Node& call, const Target& target);

/// The programs of all calls: first the graph's own in their order, then those of its sub-graphs,
/// in the order of for_each_graph(). Errors name the node.
std::vector<Program> decode_calls(const Package& package, Checks checks = Checks::Strict);

/// Decodes all calls only to check them.
void check_calls(const Graph& graph, const Target& target, Checks checks);

/// A board's file lays the fast scratch over the arena, but the driver moves it to its own memory.
/// This does so for an executor, in sub-graphs too.
void unplace_fast_scratch(Graph& graph);

/// Makes `program` the stream of the Delegate node `call`.
void encode_call(Graph& graph, Node& call, const Program& program, const Target& target);

/// The sizes of the regions that a call binds: its inputs after the stream, then its outputs, as
/// a board passes them to the driver. An isolated call binds only its own operands.
RegionSizes region_sizes(const Graph& graph, const Node& call);

}  // namespace tg
