#include "api/language/source.hpp"

#include "api/options/option_table.hpp"
#include "api/options/stage_options.hpp"
#include "devices/simulated/executor.hpp"
#include "language/files/open.hpp"
#include "language/text/tokenizer.hpp"
#include "quant/language/quality.hpp"
#include "tensorglass/language.hpp"

namespace tg::api {
namespace {

using language::Token;
using tensorglass::Options;

std::vector<Token> tokens_of(const language::Tokenizer& tokenizer, const std::string& path,
                             const std::string& text) {
  constexpr size_t kFewestTokens = 64;
  return in_context([&] { return printable(path); },
                    [&] {
                      std::vector<Token> tokens = tokenizer.encode(text);
                      if (tokens.size() < kFewestTokens)
                        bad_input("it has {} tokens, and at least {} are needed", tokens.size(),
                                  kFewestTokens);
                      return tokens;
                    });
}

}  // namespace

language::Model open_language_model(const std::string& path, ThreadPool& pool) {
  return language::open_model(path, pool, [](Package package, ThreadPool& own) {
    return make_executor(std::move(package), own);
  });
}

void refuse_all_but(std::initializer_list<std::string_view> flags, const Options& options) {
  for (const OptionRow& row : option_table()) {
    if (row.is_set(options) && std::ranges::count(flags, row.flag) == 0)
      bad_input("--{} has no effect on a language model here", row.flag);
  }
}

int64_t context_of(const language::Model& model, const Options& options, int64_t usual) {
  if (options.context && (*options.context < 2 || *options.context > model.most_positions))
    bad_input("--context must be from 2 to the model's limit of {}, not {}", model.most_positions,
              *options.context);
  return options.context.value_or(std::min(usual, model.most_positions));
}

LanguageSource::LanguageSource(const std::string& path, const Options& options, bool calibrates)
    : context(context_for(options)) {
  if (options.calibration_path.empty() || !options.arrays.empty())
    bad_input("a language model needs a text file as --calib");
  const std::string text = tensorglass::read_prompt(options.calibration_path);
  model = open_language_model(path, *context.pool);
  if (!model.decoder || model.decoder->is_quantised())
    bad_input("{}: it is quantised or exported; give the float model's folder or GGUF file",
              printable(path));
  const language::Tokenizer tokenizer = in_context(
      [&] { return printable(path); }, [&] { return language::Tokenizer(model.text.tokenizer); });
  calibration_ = tokens_of(tokenizer, options.calibration_path, text);
  if (!options.validation_path.empty()) {
    judged = tokens_of(tokenizer, options.validation_path,
                       tensorglass::read_prompt(options.validation_path));
    judged_on = quote(options.validation_path);
    return;
  }
  const int64_t held = calibrates ? std::min(std::ssize(calibration_) / 4, quant::kMostJudgedTokens)
                                  : std::ssize(calibration_);
  judged.assign(calibration_.end() - held, calibration_.end());
  calibration_.resize(calibration_.size() - held);
  judged_on =
      fmt::format(fmt::runtime(calibrates ? "the end of {}, which is kept from calibration" : "{}"),
                  quote(options.calibration_path));
}

}  // namespace tg::api
