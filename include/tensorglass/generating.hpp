#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)

namespace tensorglass {

/// How a language model continues a text. Later releases add fields at the end.
struct Generating {
  int64_t max_tokens = 256;
  /// The prompt is the user's message to a chat model, and `system` is one that comes before it.
  bool chat = false;
  std::string system;
  /// Without a temperature above 0 the likeliest token is taken, and the next three fields are
  /// refused.
  std::optional<double> temperature;
  std::optional<int64_t> top_k;
  std::optional<double> top_p;
  std::optional<uint64_t> seed;  ///< Without a seed, each text differs.
  /// The text ends before the first of these.
  std::vector<std::string> stop;
};

}  // namespace tensorglass

#pragma GCC visibility pop
