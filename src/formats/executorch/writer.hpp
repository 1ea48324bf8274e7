#pragma once

#include "graph/graph.hpp"

namespace tg::executorch {

/// The part of Written::method_bytes that is for the temporary allocator, in which the runtime
/// looks kernels up while it loads a method.
inline constexpr int64_t kLookUpBytes = 512;

struct Written {
  /// It does not work if there are obstacles.
  Bytes file;
  /// What the runtime takes for it beside the delegates' scratch memory.
  int64_t method_bytes = 0;
  /// The kernels that the firmware must link, such as "aten::add.out".
  std::vector<std::string> kernels;
  /// A line for each node that was left out, with the reason.
  std::vector<std::string> obstacles;
};

/// Writes a graph of isolated Ethos-U delegates and the CPU's nodes around them as a .pte file.
Written write(const Graph& graph);

}  // namespace tg::executorch
