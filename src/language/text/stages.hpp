#pragma once

#include <functional>

#include "language/json.hpp"

// The stages of a tokenizer.json around its model. Each function takes the stage's description,
// which may be null, and declines what it does not know as Unsupported.
namespace tg::language {

using Normaliser = std::function<std::string(std::string)>;
Normaliser normaliser_of(const Json& description);

/// Cuts words into further words. `starts_text` says whether the first starts the user's text.
using PreTokeniser = std::function<void(std::vector<std::string>& words, bool starts_text)>;
PreTokeniser pre_tokeniser_of(const Json& description);

/// What a `decoder` does, in a form that works a token at a time.
struct Spelling {
  std::function<std::string(std::string)> bytes_of;
  bool drops_first_space = false;
};
Spelling spelling_of(const Json& description);

/// Calls `visit(type, stage)` for a stage or, if it is a Sequence, for those under `list`.
void for_each_stage(const Json& description, const char* list,
                    const std::function<void(const std::string&, const Json&)>& visit);

}  // namespace tg::language
