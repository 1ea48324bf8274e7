#pragma once

#include <set>

#include "legalise/legalise.hpp"

namespace tg::legalise {

struct HostOptions {
  /// Layers that stay on the CPU although the NPU could take them.
  std::vector<std::string> on_cpu;
  /// TFLite operators that the firmware brings kernels for, and that therefore stay as they are.
  std::vector<std::string> own_kernels;
  /// The operators of nodes that the application computes, told apart by their owners.
  std::set<std::shared_ptr<const Op>, std::owner_less<>> off_board;
};

/// Makes a quantised model what a board will compute. Nodes that the NPU does not take are
/// rewritten where the host's runtime cannot run them, and get that runtime's arithmetic. A node
/// that no rule helps stays, for host_obstacles() to find. The target must have a board's file.
std::vector<Applied> legalise_for_host(Graph& graph, const Target& target,
                                       const HostOptions& options);

}  // namespace tg::legalise
