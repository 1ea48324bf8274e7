#pragma once

#include "deploy/tflite_micro/legalise.hpp"
#include "tensorglass/tensorglass.hpp"

// What the commands ask about the CPU beside an Ethos-U.
namespace tg::api {

/// Rewrites a quantised model for that CPU, unless the target has no board's file.
std::vector<legalise::Applied> fit_to_host(Graph& model, const Target& target,
                                           const tensorglass::Options& options);

/// A line with a remedy for each layer of a compiled board that its CPU cannot run.
std::vector<std::string> board_obstacles(const Graph& board, const Target& target,
                                         std::span<const std::string> own_kernels);

/// Refuses, as bad input, a name that is none of the board's operators.
void check_own_kernels(const Graph& board, std::span<const std::string> own_kernels);

}  // namespace tg::api
