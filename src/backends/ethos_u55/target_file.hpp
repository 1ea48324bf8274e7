#pragma once

#include "target/target.hpp"

namespace tg::ethos_u::u55 {

/// Fills in the NPU from its table, and the memories from the file's `top` table.
void read_npu(Section& top, Section& section, Target& target);

}  // namespace tg::ethos_u::u55
