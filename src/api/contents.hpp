#pragma once

#include "runtime/bundle.hpp"
#include "tensorglass/tensorglass.hpp"

namespace tg::api {

/// Adds to a report what a package of `file_bytes` holds: its shapes, its plans, and how much they
/// share. In JSON that is the field "package".
void add_contents(const Bundle& bundle, int64_t file_bytes, tensorglass::Report& report);

}  // namespace tg::api
