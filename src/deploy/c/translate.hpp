#pragma once

#include "deploy/c/unit.hpp"
#include "graph/graph.hpp"

namespace tg::c {

/// State that the NPU changes in place, among its tensors.
struct NpuState {
  int64_t offset = 0;
  int64_t bytes = 0;
  /// The byte with which it starts.
  int fill = 0;
};

/// A statement of an inference, which computes one node of the outermost graph.
struct Step {
  size_t node = 0;
  std::string statement;
  /// An expression for the offset of its first output in the arena, if that lies there.
  std::string output;
  /// For an NPU call, the initialiser of its struct tg_npu_call.
  std::string npu_call;
  /// Whether no layer up to here is one of Translation::inexact_layers.
  bool is_exact = true;
};

/// A board's graph as C, but for the functions that model.h declares.
struct Translation {
  Unit unit;
  /// The statements of one inference, and those that give the CPU's state its first contents.
  std::string run;
  std::string reset;
  /// Expressions for the offsets of the inputs and the outputs in the arena.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Step> steps;
  std::vector<NpuState> npu_states;
  /// The size of the arena's part for the NPU's tensors.
  int64_t tensor_bytes = 0;
  bool calls_npu = false;
  /// How deep branches and loops lie within each other.
  int nesting = 0;
  /// How many layers give integers that depend on the C library.
  int64_t inexact_layers = 0;
  /// A line for each node that has no C form. The rest is then of no use.
  std::vector<std::string> obstacles;
};

/// With `is_planned`, the NPU's planner has placed the tensors outside loops, or will. The graph
/// must compute nothing in float16.
Translation translate(const Graph& board, bool is_planned, std::string macro_prefix = "MODEL");

}  // namespace tg::c
