#pragma once

#include <nlohmann/json.hpp>

// The values of a template, which behave as Python's do. What they cannot do is bad input.
namespace tg::language::jinja {

/// A discarded value stands for an undefined one.
using Value = nlohmann::ordered_json;

inline Value undefined() { return Value::value_t::discarded; }

/// The most that one value or the output may weigh. An item weighs 32, and a byte of text 1.
inline constexpr int64_t kMostWeight = 32 << 20;
/// Refuses a value that is heavier than that, or nested deeply.
int64_t weight_of(const Value& value, int depth = 0);
void check_weight(size_t weight);

bool is_true(const Value& value);
int64_t whole(const Value& value);
/// What a template prints for the value.
std::string text_of(const Value& value);
/// The value as Python's json.dumps() writes it. A negative `indent` gives one line.
std::string json_text(const Value& value, int64_t indent, int64_t level = 0);
/// What a loop goes through: a list's items, a dictionary's keys or a string's characters.
Value items_of(const Value& value);

/// An attribute or an item, which is undefined if it is missing.
Value member(const Value& value, const Value& key);
/// The bounds and the step may be null.
Value sliced(const Value& value, const Value& start, const Value& end, const Value& step);
/// `sign` is that of arithmetic or of a comparison, "~" or "in".
Value combined(const std::string& sign, const Value& a, const Value& b);

struct Arguments {
  std::vector<Value> positional;
  Value named = Value::object();

  /// An argument by its place or its name.
  Value get(size_t index, const char* name, const Value& fallback = nullptr) const;
};

// These are in builtins.cpp. A name that we lack is Unsupported.

/// Applies a filter or a method.
Value filtered(const std::string& name, const Value& subject, const Arguments& arguments);
bool passes_test(const std::string& name, const Value& subject, const Value& argument);
Value call_global(const std::string& name, const Arguments& arguments);
bool is_global(const std::string& name);

}  // namespace tg::language::jinja
