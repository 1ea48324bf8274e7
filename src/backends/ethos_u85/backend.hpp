#pragma once

#include "target/backend.hpp"

namespace tg::ethos_u::u85 {

/// The Ethos-U85.
const Backend& backend();

}  // namespace tg::ethos_u::u85
