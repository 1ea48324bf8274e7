#include "api/language/quantise.hpp"

#include "api/language/source.hpp"
#include "api/options/user_call.hpp"
#include "language/files/package.hpp"
#include "quant/language/quality.hpp"
#include "report/language.hpp"
#include "tensorglass/language.hpp"

namespace tg::api {
namespace {

using tensorglass::Options;

language::Decoder quantised(const LanguageSource& source, const tensorglass::Quantising& given) {
  constexpr int64_t kGroup = 64;
  const quant::WeightScheme scheme{given.weight_bits.value_or(8), given.group_size.value_or(kGroup),
                                   given.plain};
  quant::check_scheme(scheme);
  return quant::quantise_weights(*source.model.decoder,
                                 given.plain ? std::vector<Tensor>() : source.windows(), scheme,
                                 source.work());
}

}  // namespace

tensorglass::Report quantise_language(const std::string& path, const std::string& output_path,
                                      const Options& options) {
  refuse_all_but({"calib", "validate", "weight-bits", "group-size", "plain", "threads"}, options);
  if (!output_path.ends_with(".tgx"))
    bad_input("{}: a language model becomes a package, so end the name in .tgx",
              printable(output_path));
  const UserCall call(Verb::Quantize, options);
  const LanguageSource source(path, options, !options.quantising.plain);
  const auto package = std::make_shared<Bytes>(
      language::write_package(quantised(source, options.quantising), source.model.text));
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
  const language::Model other = is_given
                                    ? open_language_model(quantised_path, work.pool)
                                    : language::model_of(quantised(source, options.quantising), {});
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
