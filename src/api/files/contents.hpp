#pragma once

#include "report/document.hpp"
#include "report/table.hpp"
#include "runtime/bundle.hpp"

namespace tg::api {

/// Describes the shapes and plans of a package, in the table that it returns and in `json`.
report::Table add_contents(const Bundle& bundle, int64_t file_bytes, report::Json& json);

}  // namespace tg::api
