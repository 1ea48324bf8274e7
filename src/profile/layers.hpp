#pragma once

#include "profile/profile.hpp"

namespace tg::profile {

/// Appends a program's layers, without their costs, and gives each instruction's index among them.
/// Where the program has no names, the stripes and channel slices of one operation are recognised,
/// and named after the first one's number, counted from `first`.
std::vector<int> add_layers(const Program& program, int64_t first, std::vector<Layer>& layers);

}  // namespace tg::profile
