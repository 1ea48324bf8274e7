#pragma once

#include <nlohmann/json.hpp>

#include "report/document.hpp"
#include "tensorglass/report.hpp"

// This header is slow to compile, so include it only where JSON is built.
namespace tg::report {

/// An object that starts with the version of our JSON reports.
inline Json new_document() {
  Json json;
  json["format"] = 1;
  return json;
}

/// Names from a model may be any bytes, and must not steer a terminal: the result is ASCII.
inline std::string to_string(const Json& json) {
  return json.dump(2, ' ', true, Json::error_handler_t::replace) + '\n';
}

/// A number that is not finite becomes null, as it does in to_string().
tensorglass::JsonValue to_value(const Json& json);
Json from_value(const tensorglass::JsonValue& value);

tensorglass::Report report_of(std::string text, const Json& json, tensorglass::Result result = {},
                              bool passed = true);

}  // namespace tg::report
