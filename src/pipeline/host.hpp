#pragma once

#include "compiler/deployment.hpp"

// What the pipeline asks about the CPU of a board.
namespace tg::pipeline {

/// Rewrites a quantised model for the board's CPU, unless the target has no board.
std::vector<legalise::Applied> fit_to_host(Graph& model, const Target& target,
                                           const HostOptions& options);

/// Gives a line with a remedy for each layer of a compiled board that its CPU cannot run.
std::vector<std::string> board_obstacles(const Graph& board, const Target& target,
                                         std::span<const std::string> own_kernels);

/// Refuses, as bad input, a name that is none of the board's operators.
void check_own_kernels(const Graph& board, const Target& target,
                       std::span<const std::string> own_kernels);

}  // namespace tg::pipeline
