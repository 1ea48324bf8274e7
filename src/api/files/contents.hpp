#pragma once

#include "report/document.hpp"
#include "runtime/bundle.hpp"

namespace tg::api {

/// Adds to a report what a package of `file_bytes` holds: its shapes, its plans, and how much they
/// share. In the JSON, that is the field "package".
void add_contents(const Bundle& bundle, int64_t file_bytes, std::string& text, report::Json& json);

}  // namespace tg::api
