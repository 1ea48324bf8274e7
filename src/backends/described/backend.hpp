#pragma once

#include "target/backend.hpp"

namespace tg::described {

/// NPUs that a target file describes in full.
const Backend& backend();

}  // namespace tg::described
