#pragma once

#include "base/file.hpp"
#include "compiler/deployment.hpp"

namespace tg::tflite {

/// model.h, model.c and model_self_test.c; paths are bare file names.
std::vector<OutputFile> firmware_files(const FirmwareSources& sources);

/// Whether one of those files no longer matches the hash in its last line. Version 0.1.0 wrote
/// none.
bool is_edited(std::string_view source);

}  // namespace tg::tflite
