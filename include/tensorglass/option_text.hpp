#pragma once

#include <string_view>
#include <variant>

#include "tensorglass/tensorglass.hpp"

#pragma GCC visibility push(default)

// The options as people write them, for the command line and for bindings to other languages.
namespace tensorglass {

/// One row of the table of options, which docs/reference/options.md shows.
struct Option {
  enum class Kind : uint8_t {
    Switch,   ///< "true" or "false". A flag that starts with "no-" gives its field the opposite.
    Text,     ///< Any text.
    Word,     ///< A word of the placeholder, which the field keeps as text.
    Choice,   ///< A word of the placeholder, whose position the field keeps.
    Number,   ///< A whole or a real number, as the field's type says.
    Numbers,  ///< Real numbers between commas.
    Size,     ///< Bytes, or a number with a suffix that is a power of 1024, such as "1.5 MiB".
    Path,     ///< The path of a file or a folder.
    Data,     ///< The path of samples, or a key of Options::arrays.
    Labels,   ///< The path of labels, or a key of Options::arrays.
    List,     ///< Text that is added to a list each time that the flag is given.
    Setting,  ///< Like List, but the text is FIELD=VALUE.
    Entry,    ///< NAME=VALUE, which is added to a mapping each time that the flag is given.
  };
  using Shapes = std::map<std::string, std::vector<int64_t>>;
  using Field =
      std::variant<bool*, uint8_t*, int*, int64_t*, std::string*, Options::Goal*,
                   Preprocessing::Resize*, std::optional<bool>*, std::optional<int>*,
                   std::optional<int64_t>*, std::optional<uint64_t>*, std::optional<double>*,
                   std::vector<double>*, std::vector<std::string>*,
                   std::map<std::string, std::string>*, Shapes*, std::vector<Shapes>*>;

  /// The name in C and in the plugins, and after "--" on the command line. Where rows share a flag,
  /// it belongs to the first that a command takes.
  std::string flag;
  /// The name in Python, which is empty if another row's keyword sets the field.
  std::string keyword;
  Field (*field)(Options&) = nullptr;
  Kind kind = Kind::Switch;
  /// What help shows for the value, such as "SIZE" or "latency|memory".
  std::string placeholder;
  std::string help;
  /// The heading under which help shows the option.
  std::string group;
  /// Sets the field as the flag does, or throws Error.
  std::function<void(Options&, const std::string& text)> set;

  bool is_repeatable() const { return kind >= Kind::List; }
  /// The words that a Word or a Choice may be.
  std::vector<std::string> words() const;
};

/// Gives the options that `command` takes, such as "compile", "session" or "plugin". The empty
/// command gives all options.
std::vector<const Option*> options_of(std::string_view command = {});

/// Sets the option of that flag, such as "sram" or "on-cpu"; "_" may stand for "-". It throws Error
/// unless `command` takes the option.
void set_option(Options& options, const std::string& name, const std::string& value,
                std::string_view command = "session");

/// Gives "; did you mean 'x'?" if one of `known` is close to `typed`, and else an empty string.
std::string did_you_mean(const std::string& typed, const std::vector<std::string>& known);

}  // namespace tensorglass

#pragma GCC visibility pop
