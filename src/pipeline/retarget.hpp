#pragma once

#include "runtime/package.hpp"

namespace tg::pipeline {

/// Gives the package another target. If it is compiled for a described NPU, that may differ only in
/// what its programs do not depend on.
void retarget(Package& package, Target target);

/// Gives a sentence for the user if a described NPU's DMA cannot keep up with its DRAM.
std::optional<std::string> doubt_bandwidth(const Target& target);

}  // namespace tg::pipeline
