#pragma once

#include "compiler/deployment.hpp"

// The deployments whose model is a .tflite file with the NPU's programs as custom operators.
namespace tg::tflite {

const Deployment& micro_deployment();
/// LiteRT under Linux, with NXP's delegate.
const Deployment& nxp_deployment();

}  // namespace tg::tflite
