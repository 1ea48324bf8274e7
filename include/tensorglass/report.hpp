#pragma once

#include <optional>

#include "tensorglass/array.hpp"
#include "tensorglass/results.hpp"

#pragma GCC visibility push(default)

namespace tensorglass {

/// The levels that a profile shows. It always has the totals and the findings, and its JSON always
/// has the layers.
struct ProfileOptions {
  bool layers = true;
  bool tensors = false;
  bool instructions = false;
  bool registers = false;
  /// Also show the registers' state when this instruction starts.
  std::optional<int64_t> registers_at;
  /// Where to write a timeline that Perfetto opens, unless empty.
  std::string trace_path;
};

/// A JSON document as values, from which a binding makes its language's lists and dictionaries.
struct JsonValue {
  struct Object {
    std::vector<std::string> keys;
    std::vector<JsonValue> values;  ///< There is one value for each key.
  };

  std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string, std::vector<JsonValue>,
               Object>
      value;
};

/// A command's result, for people and for programs.
struct Report {
  std::string text;
  std::string json;            ///< The result as one JSON object.
  bool passed = true;          ///< False if qualify(), a scenario or a board's log shows a failure.
  std::vector<Array> outputs;  ///< See Options::return_outputs.
  std::string html;  ///< The web page of profile(), diagnose() or compare(), if it was asked for.
  Result result;
  JsonValue fields;  ///< The values that `json` prints.
};

}  // namespace tensorglass

#pragma GCC visibility pop
