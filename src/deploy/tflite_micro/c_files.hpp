#pragma once

#include "base/file.hpp"
#include "compiler/deployment.hpp"

namespace tg::tflite {

/// model.h, model.c and model_self_test.c; paths are bare file names.
std::vector<OutputFile> firmware_files(const FirmwareSources& sources);

}  // namespace tg::tflite
