#pragma once

#include "compiler/deployment.hpp"

namespace tg::executorch {

/// ExecuTorch's runtime with its Ethos-U back end, which loads a .pte file.
const Deployment& deployment();

}  // namespace tg::executorch
