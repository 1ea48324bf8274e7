#pragma once

#include "compiler/deployment.hpp"
#include "deploy/c/translate.hpp"

namespace tg::c {

/// The model's C files, the kernels that they include, and the files for build systems.
std::vector<OutputFile> source_files(const FirmwareSources& sources, const Translation& code);

/// The files that make the sources a CMake library, a Zephyr module and a CMSIS pack.
std::vector<OutputFile> project_files(const std::string& prefix,
                                      std::span<const OutputFile> sources, bool calls_npu);

}  // namespace tg::c
