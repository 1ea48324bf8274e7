#pragma once

#include "compiler/deployment.hpp"

// The deployments whose model is C99, which calls the kernels in firmware/ and no interpreter.
namespace tg::c {

/// For a board with an Ethos-U, whose planner places the tensors.
const Deployment& npu_deployment();
/// For a core by itself.
const Deployment& cpu_deployment();

}  // namespace tg::c
