#pragma once

#include "api/options/option_rules.hpp"
#include "tensorglass/option_text.hpp"

namespace tg::api {

/// Says whether an option is given, where that is not simply a field that differs from its default.
struct Condition {
  const char* text;  ///< Describes the condition, as in "with none or norm". It may be empty.
  bool (*holds)(const tensorglass::Options&);
};

/// The commands that take an option, and the facts that must hold for it to have an effect there.
struct Use {
  uint32_t verbs;
  uint32_t needs;
  const Condition* condition;
};

/// How an option is part of the key under which a compiled model is cached.
enum class Keyed : uint8_t {
  No,        ///< The option does not change what is compiled.
  AsLoaded,  ///< The option shows in the graph or the target, which are part of the key.
  Yes,       ///< The key has the option's value, or the contents of the file that it names.
  AsChange,  ///< Like Yes, and a package's model must be built again if the option is given.
};

struct OptionRow : tensorglass::Option {
  const char* field_name;
  std::vector<Use> uses;
  Keyed keyed;

  /// The field of `options`, which must only be read.
  Field field_in(const tensorglass::Options& options) const;
  /// Whether the field differs from its default.
  bool is_set(const tensorglass::Options& options) const;
  bool is_taken_by(Verb verb) const;
  bool names_file() const {
    return kind == Kind::Path || kind == Kind::Data || kind == Kind::Labels;
  }
};

const std::vector<OptionRow>& option_table();

}  // namespace tg::api
