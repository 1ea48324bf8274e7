#pragma once

#include "graph/graph.hpp"

// What the runtime on a board's CPU can run.
namespace tg::tflite {

enum class Runtime : uint8_t {
  Micro,
  NxpDelegate,  ///< LiteRT under Linux, with NXP's delegate for the Ethos-U.
};

struct HostObstacle {
  std::string layer;
  /// The TFLite operator for which a kernel of the user's own would do; empty if none would.
  std::string kernel;
  std::string reason;
  /// It is the delegate that fails, and not the runtime under it.
  bool is_delegates = false;
};

/// For a graph whose nodes run on the host, but for its NPU calls, at any depth. It need not be
/// expanded.
std::vector<HostObstacle> host_obstacles(Graph graph, Runtime runtime);

/// Drops the obstacles that the firmware's own kernels remove.
std::vector<HostObstacle> beyond(std::vector<HostObstacle> obstacles,
                                 std::span<const std::string> own_kernels);

}  // namespace tg::tflite
