#pragma once

#include "graph/graph.hpp"

namespace tg::compiler {

/// A model cut where the board's file begins and ends. All parts use the model's ValueIds.
struct Boundary {
  std::vector<Node> before;  ///< These nodes turn the model's inputs into the board's.
  Graph board;
  std::vector<Node> after;  ///< These nodes turn the board's outputs into the model's.
};

/// Leaves to the application the quantisation of float inputs, the dequantisation of float outputs,
/// casts of int64, and the transposes between channels first and last beside them. The board's
/// inputs and outputs keep the model's names and order. An output of varying size has its count
/// after it. Without `leaves_conversions`, only that last change is made.
Boundary cut_at_boundary(const Graph& model, bool leaves_conversions = true);

/// Makes only the last of those changes.
Graph without_trimming(const Graph& model);

/// Removes from a compiled graph the nodes that the application computes.
Graph board_part(Graph whole);

/// Rebuilds the whole model around the compiled form of its board graph.
Graph join_at_boundary(const Graph& model, const Boundary& boundary, Graph compiled_board);

}  // namespace tg::compiler
