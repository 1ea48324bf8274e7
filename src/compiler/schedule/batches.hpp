#pragma once

#include "compiler/workload.hpp"

namespace tg::compiler {

/// Whether any task works on one image of several.
bool has_batches(const Workload& workload);

/// Reorders each run of layers that keep their images apart, so that one image goes through all of
/// them before the next starts. The tensors between them become one buffer for each image. All
/// buffers must still be linear.
void run_image_by_image(Workload& workload);

}  // namespace tg::compiler
