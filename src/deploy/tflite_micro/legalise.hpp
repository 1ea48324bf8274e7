#pragma once

#include "compiler/deployment.hpp"
#include "deploy/tflite_micro/host_obstacles.hpp"

namespace tg::legalise {

/// Makes a quantised model what a board will compute. Nodes that the NPU does not take are
/// rewritten where the host's runtime cannot run them, and get that runtime's arithmetic. A node
/// that no rule helps stays, for host_obstacles() to find.
std::vector<Applied> legalise_for_host(Graph& graph, const Target& target, tflite::Runtime runtime,
                                       const HostOptions& options);

}  // namespace tg::legalise
