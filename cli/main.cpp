#include <algorithm>
#include <cstdio>

#include "commands.hpp"
#include "completion.hpp"
#include "console.hpp"

namespace tensorglass::cli {
namespace {

int fail(int status, const char* message) {
  Console::error(message);
  return status;
}

int execute(int argc, char** argv) {
  Invocation call;
  Console console;
  call.options.note = std::bind_front(&Console::note, &console);
  call.options.progress = std::bind_front(&Console::progress, &console);
  call.options.dump = std::bind_front(&Console::dump, &console);
  CLI::App app("Compiles trained models for edge NPUs, and simulates the result bit for bit.",
               "tensorglass");
  app.set_version_flag("--version", version());
  app.require_subcommand(1);
  const std::vector<std::string> words(argv + std::min(argc, 1), argv + argc);
  // The flags before a command take no value.
  const auto chosen =
      std::ranges::find_if(words, [](const std::string& word) { return !word.starts_with('-'); });
  add_commands(app, call, chosen == words.end() ? "" : *chosen);
  if (words.empty()) {
    std::fputs(app.help().c_str(), stderr);
    return kBadInput;
  }
  if (words[0] == "--complete") {
    std::fputs(completions(app, {words.begin() + 1, words.end()}).c_str(), stdout);
    return kDone;
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() != 0) refuse_unknown(app, words);
    return app.exit(error) == 0 ? kDone : kBadInput;
  }
  if (!call.command) return fail(kBadInput, "start with a command; --help lists them");
  const Report report = call.command();
  const bool printed = std::fputs((call.json ? report.json : report.text).c_str(), stdout) >= 0 &&
                       std::fflush(stdout) == 0;
  if (!printed) return fail(kNotMet, "standard output cannot be written");
  return report.passed ? kDone : kNotMet;
}

}  // namespace
}  // namespace tensorglass::cli

int main(int argc, char** argv) {
  using namespace tensorglass;
  try {
    return cli::execute(argc, argv);
  } catch (const Error& error) {
    const ErrorKind kind = error.kind();
    return cli::fail(kind == ErrorKind::BadInput      ? cli::kBadInput
                     : kind == ErrorKind::Unsupported ? cli::kUnsupported
                                                      : cli::kNotMet,
                     error.what());
  } catch (const std::bad_alloc&) {
    return cli::fail(cli::kNotMet, "this host has too little memory for the model");
  } catch (const std::exception& error) {
    return cli::fail(cli::kNotMet, (std::string("internal error: ") + error.what()).c_str());
  }
}
