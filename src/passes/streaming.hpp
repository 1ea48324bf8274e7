#pragma once

#include <map>

#include "graph/graph.hpp"

// Turns a model over a sliding window of frames into one that takes only the new frames, and keeps
// what it has computed from the earlier ones.
namespace tg::passes {

struct Streamed {
  /// After this many inferences, no initial state is left in the window.
  int64_t steps_to_fill = 0;
  /// The multiply-accumulates of one inference.
  int64_t macs_before = 0;
  int64_t macs_after = 0;
  /// The layers that now see earlier frames where they saw padding before the window.
  std::vector<std::string> padded_layers;
  /// A sentence for each layer from which on the whole window is still computed.
  std::vector<std::string> obstacles;
};

/// `shapes` has the new shape of each input that slides. It differs from the old one in the axis of
/// time. The graph must be simplified. A model in which nothing is saved is unsupported.
Streamed stream(Graph& graph, const std::map<std::string, Shape>& shapes);

}  // namespace tg::passes
