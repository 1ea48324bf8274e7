#include "api/language/quantise.hpp"

#include "api/options/option_table.hpp"
#include "api/options/stage_options.hpp"
#include "api/options/user_call.hpp"
#include "language/files/open.hpp"
#include "language/files/package.hpp"
#include "language/text/tokenizer.hpp"
#include "quant/language/quality.hpp"
#include "report/language.hpp"
#include "tensorglass/language.hpp"

namespace tg::api {
namespace {

using language::Token;
using tensorglass::Options;

void refuse_all_but(std::initializer_list<std::string_view> flags, const Options& options) {
  for (const OptionRow& row : option_table()) {
    if (row.is_set(options) && std::ranges::count(flags, row.flag) == 0)
      bad_input("--{} has no effect on a language model here", row.flag);
  }
}

/// A float language model, with the texts to calibrate and to judge it on.
class LanguageSource {
 public:
  /// Unless it `calibrates`, all the text is for judging.
  LanguageSource(const std::string& path, const Options& options, bool calibrates)
      : options_(options), context_(context_for(options)) {
    if (options.calibration_path.empty() || !options.arrays.empty())
      bad_input("a language model needs a text file as --calib");
    const std::string text = tensorglass::read_prompt(options.calibration_path);
    model = language::open_model(path, *context_.pool);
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
    const int64_t held = calibrates
                             ? std::min(std::ssize(calibration_) / 4, quant::kMostJudgedTokens)
                             : std::ssize(calibration_);
    judged.assign(calibration_.end() - held, calibration_.end());
    calibration_.resize(calibration_.size() - held);
    judged_on = fmt::format(
        fmt::runtime(calibrates ? "the end of {}, which is kept from calibration" : "{}"),
        quote(options.calibration_path));
  }

  quant::LanguageWork work() const { return {*context_.pool, context_.progress}; }

  language::Decoder quantised() const {
    const tensorglass::Quantising& given = options_.quantising;
    const quant::WeightScheme scheme{given.weight_bits.value_or(8), given.group_size.value_or(32),
                                     given.plain};
    return quant::quantise_weights(*model.decoder, calibration_, scheme, work());
  }

  language::Model model;
  std::vector<Token> judged;
  std::string judged_on;

 private:
  static std::vector<Token> tokens_of(const language::Tokenizer& tokenizer, const std::string& path,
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

  const Options& options_;
  pipeline::Context context_;
  std::vector<Token> calibration_;
};

}  // namespace

tensorglass::Report quantise_language(const std::string& path, const std::string& output_path,
                                      const Options& options) {
  refuse_all_but({"calib", "validate", "weight-bits", "group-size", "plain", "threads"}, options);
  if (!output_path.ends_with(".tgx"))
    bad_input("{}: a language model becomes a package, so end the name in .tgx",
              printable(output_path));
  const UserCall call(Verb::Quantize, options);
  const LanguageSource source(path, options, !options.quantising.plain);
  const auto package =
      std::make_shared<Bytes>(language::write_package(source.quantised(), source.model.text));
  const tensorglass::LanguageQuality quality = quant::judge_language(
      source.model, language::read_package(std::make_shared<const MappedFile>(package)),
      source.judged, source.work());
  std::vector<OutputFile> files;
  files.push_back({output_path, std::move(*package)});
  write_files(files);
  return report::quality_report(quality, source.judged_on, output_path,
                                std::ssize(files[0].contents));
}

tensorglass::Report diagnose_language(const std::string& path, const Options& options,
                                      const std::string& quantised_path) {
  const bool is_given = !quantised_path.empty();
  is_given ? refuse_all_but({"calib", "threads"}, options)
           : refuse_all_but({"calib", "validate", "weight-bits", "group-size", "plain", "threads"},
                            options);
  const UserCall call(Verb::Diagnose, options);
  const LanguageSource source(path, options, !is_given && !options.quantising.plain);
  const quant::LanguageWork work = source.work();
  const language::Model other = is_given ? language::open_model(quantised_path, work.pool)
                                         : language::model_of(source.quantised(), {});
  return in_context([&] { return printable(path); },
                    [&] {
                      tensorglass::LanguageQuality quality =
                          quant::judge_language(source.model, other, source.judged, work);
                      if (other.decoder)
                        quant::find_losses(*source.model.decoder, *other.decoder, source.judged,
                                           work, quality);
                      return report::quality_report(quality, source.judged_on);
                    });
}

}  // namespace tg::api
