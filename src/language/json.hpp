#pragma once

#include "data/labels/json.hpp"

// Slow to compile: include it only where JSON is read.
namespace tg::language {

using labels::Json;

/// The limit for a model's JSON files, and for the header of its weights.
inline constexpr int64_t kMaxJsonBytes = 64 << 20;

/// What `read` makes of a JSON document, as people save one. Copying and comparing documents is
/// recursive, so their depth is limited.
template <class Read>
auto read_json(ByteSpan contents, std::string_view what, const Read& read) {
  constexpr int kDeepest = 32;
  if (std::ssize(contents) > kMaxJsonBytes)
    bad_input("is larger than the limit of {}", size_text(kMaxJsonBytes));
  const std::string text = decode_text(contents);
  int depth = 0;
  bool is_in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    i += c == '\\';
    is_in_string ^= c == '"';
    if (!is_in_string) depth += (c == '[' || c == '{') - (c == ']' || c == '}');
    if (depth > kDeepest) bad_input("is nested past the limit of {} levels", kDeepest);
  }
  return labels::read_json(text, what, read);
}

/// A field of an object, which is null if it is missing.
inline const Json& field_of(const Json& object, const std::string& name) {
  static const Json kNull;
  const auto found = object.find(name);
  return found == object.end() ? kNull : *found;
}

/// A field that may be missing or null.
template <class T>
T field_or(const Json& object, const std::string& name, T fallback) {
  const Json& value = field_of(object, name);
  return value.is_null() ? fallback : value.get<T>();
}

/// The library would cast a float of any size, which is undefined.
inline int64_t integer_of(const Json& value, std::string_view what, int64_t least, int64_t most) {
  if (!value.is_number_integer() || value.get<int64_t>() < least || value.get<int64_t>() > most)
    bad_input("its {} must be a whole number from {} to {}", what, least, most);
  return value.get<int64_t>();
}

}  // namespace tg::language
