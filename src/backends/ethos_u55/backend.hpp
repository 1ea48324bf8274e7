#pragma once

#include "target/backend.hpp"

namespace tg::ethos_u::u55 {

/// The Ethos-U55 and Ethos-U65.
const Backend& backend();

}  // namespace tg::ethos_u::u55
