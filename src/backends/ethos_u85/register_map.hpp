#pragma once

#include "npu/register_map.hpp"

namespace tg::ethos_u::u85 {

/// The registers that Arm's core driver knows for the Ethos-U85.
const RegisterMap& register_map();

}  // namespace tg::ethos_u::u85
