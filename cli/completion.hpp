#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

// A shell's script hands the words so far to `tensorglass --complete`, and offers files if that
// prints nothing.
namespace tensorglass::cli {

/// `shell` is "bash", "zsh" or "fish".
std::string completion_script(const std::string& shell);

/// Gives a line for each completion of the last word, which may be empty.
std::string completions(const CLI::App& app, const std::vector<std::string>& words);

/// Throws Error, with a suggestion, for the first of `words` that is meant as a command or a flag
/// and is none.
void refuse_unknown(const CLI::App& app, const std::vector<std::string>& words);

}  // namespace tensorglass::cli
