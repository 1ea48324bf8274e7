#pragma once

#include <nlohmann/json_fwd.hpp>

// Declares the JSON type for headers. report/json.hpp, which is slow to compile, defines it.
namespace tg::report {

using Json = nlohmann::ordered_json;

}  // namespace tg::report
