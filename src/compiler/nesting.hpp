#pragma once

#include "compiler/compile.hpp"

namespace tg::compiler {

/// A graph with its NPU calls, and the branches of each If in it with theirs.
struct Built {
  Graph graph;
  std::vector<Assignment> assignments;
  Figures figures;
  std::vector<Gain> gains;
  std::vector<Point> curve;
  Texts texts;
};

/// Plans a board's graph, and then each branch as a graph of its own. All share one arena, in which
/// a branch takes the room that is free while its If runs.
Built build(const Graph& board, const Target& target, const Options& options,
            ConstantPool& constants);

}  // namespace tg::compiler
