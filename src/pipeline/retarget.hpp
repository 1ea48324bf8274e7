#pragma once

#include "runtime/package.hpp"

namespace tg::pipeline {

/// Gives the package another target. If it is compiled for a described NPU, that may differ only in
/// what its programs do not depend on.
void retarget(Package& package, Target target);

}  // namespace tg::pipeline
