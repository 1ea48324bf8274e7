#pragma once

#include "target/target.hpp"

namespace tg::ethos_u {

/// Reads the tables `memory` and `placement` of the file's `top` table. The NPU has its rates
/// already.
void read_memories(Section& top, Target& target);

}  // namespace tg::ethos_u
