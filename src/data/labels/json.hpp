#pragma once

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/text.hpp"

// Slow to compile: include it only where JSON is read.
namespace tg::labels {

using Json = nlohmann::json;

inline bool looks_like_json(std::string_view text) {
  const size_t start = text.find_first_not_of(" \t\n");
  return start != text.npos && (text[start] == '{' || text[start] == '[');
}

/// What `read` gives. Wrong syntax, and a missing field or one of another type, are bad input that
/// says the file is not `what`.
template <class Read>
auto as_document(std::string_view what, const Read& read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    bad_input("is not {}: {}", what, printable(cause.substr(cause.find(']') + 2, 200)));
  }
}

/// What `read` makes of the document, with the errors of as_document().
template <class Read>
auto read_json(std::string_view text, std::string_view what, const Read& read) {
  return as_document(what, [&] { return read(Json::parse(text)); });
}

}  // namespace tg::labels
