#pragma once

#include <cstdint>

namespace tg {

/// The most memory that this process has had resident.
int64_t peak_memory_bytes();

}  // namespace tg
