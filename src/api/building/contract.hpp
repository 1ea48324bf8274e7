#pragma once

#include "pipeline/compile.hpp"

namespace tg::api {

/// Reads the contract, and gives a planner that keeps its layouts, banks and headroom. A plan that
/// keeps them anyway stays as it is, and what cannot be kept is a Fault. The empty path gives none.
pipeline::CompileOptions::Planner contract_planner(const std::string& path);

}  // namespace tg::api
