#pragma once

#include "compiler/memory/place.hpp"

namespace tg::compiler {

/// Moves buffers within the first `room` bytes of a banked SRAM, so that those which are read and
/// written at the same time share fewer banks. Lifetimes must be final.
void assign_banks(const TiledWorkload& schedule, Allocation& allocation, const Memory& sram,
                  int64_t room);

}  // namespace tg::compiler
