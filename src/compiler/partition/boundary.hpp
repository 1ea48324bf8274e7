#pragma once

#include "graph/graph.hpp"

namespace tg::compiler {

/// A model cut where the board's file begins and ends. All parts use the model's ValueIds.
struct Boundary {
  std::vector<Node> before;  ///< From the model's inputs to the board's.
  Graph board;
  std::vector<Node> after;  ///< From the board's outputs to the model's.
};

/// Where the model takes or gives floats that it only quantises or dequantises, or int64 that it
/// only casts, leaves that and any move between channels first and last to the application. The
/// board's inputs and outputs keep the model's names and order. Outputs of varying size have their
/// counts after them.
Boundary cut_at_boundary(const Graph& model);

/// A compiled graph without the nodes that the application computes.
Graph board_part(Graph whole);

/// The model again, around the compiled form of its board graph.
Graph join_at_boundary(const Graph& model, const Boundary& boundary, Graph compiled_board);

}  // namespace tg::compiler
