#include "completion.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "tensorglass/option_text.hpp"
#include "tensorglass/summary.hpp"

namespace tensorglass::cli {
namespace {

using Words = std::vector<std::string>;

constexpr const char* kBash = R"sh(_tensorglass() {
  mapfile -t COMPREPLY < <("$1" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _tensorglass tensorglass
)sh";

constexpr const char* kZsh = R"sh(_tensorglass() {
  local found=(${(f)"$(${words[1]} --complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -- $found; else _files; fi
}
compdef _tensorglass tensorglass
)sh";

constexpr const char* kFish = R"sh(function __tensorglass
  set -l last (commandline -ct)
  tensorglass --complete (commandline -opc)[2..] "$last" 2>/dev/null
end
complete -c tensorglass -a '(__tensorglass)'
)sh";

Words commands_of(const CLI::App& app) {
  Words names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  return names;
}

Words flags_of(const CLI::App& command) {
  Words names;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) names.push_back("--" + name);
  }
  return names;
}

const CLI::App* command_named(const CLI::App& app, const std::string& name) {
  const auto found =
      app.get_subcommands([&](const CLI::App* one) { return one->get_name() == name; });
  return found.empty() ? nullptr : found[0];
}

Words candidates(const CLI::App& app, const Words& words) {
  const CLI::App* command = words.size() > 1 ? command_named(app, words[0]) : &app;
  if (!command) return {};
  if (words.back().starts_with('-')) return flags_of(*command);
  if (command == &app) return commands_of(app);
  const std::string& before = words.end()[-2];
  if (before == "completion") return {"bash", "fish", "zsh"};
  for (const Option* option : options_of(words[0])) {
    if (before == "--" + option->flag && !option->words().empty()) return option->words();
  }
  if (before != "--target" && before != "targets") return {};
  Words names;
  for (const TargetInfo& target : built_in_targets()) names.push_back(target.name);
  return names;
}

}  // namespace

std::string completion_script(const std::string& shell) {
  return shell == "bash" ? kBash : shell == "zsh" ? kZsh : kFish;
}

std::string completions(const CLI::App& app, const Words& words) {
  std::string lines;
  for (const std::string& word : words.empty() ? Words() : candidates(app, words)) {
    if (word.starts_with(words.back())) lines += word + '\n';
  }
  return lines;
}

void refuse_unknown(const CLI::App& app, const Words& words) {
  const auto refuse = [](const std::string& what, const std::string& word, const Words& known) {
    const std::string hint = did_you_mean(word, known);
    throw Error(ErrorKind::BadInput,
                what + " '" + word + "'" + (hint.empty() ? "; --help lists them" : hint));
  };
  if (words.empty() || words[0].starts_with('-')) return;
  const CLI::App* command = command_named(app, words[0]);
  if (!command) return refuse("there is no command", words[0], commands_of(app));
  const Words flags = flags_of(*command);
  for (const std::string& word : words) {
    if (word == "--") return;
    const std::string flag = word.substr(0, word.find('='));
    if (!flag.starts_with("--") || std::ranges::count(flags, flag) > 0) continue;
    if (std::ranges::count(options_of(), flag.substr(2), &Option::flag) > 0)
      throw Error(ErrorKind::BadInput, flag + " has no effect on `" + words[0] + "`");
    refuse(words[0] + " has no flag", flag, flags);
  }
}

}  // namespace tensorglass::cli
