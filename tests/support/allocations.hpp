#pragma once

#include <cstdint>

namespace tg {

/// How often any thread of the test program has called operator new.
int64_t allocations();

}  // namespace tg
