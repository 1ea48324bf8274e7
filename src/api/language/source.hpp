#pragma once

#include "pipeline/context.hpp"
#include "quant/language/weights.hpp"
#include "tensorglass/tensorglass.hpp"

// What the commands on language models share.
namespace tg::api {

/// A compiled model runs on its simulated NPU.
language::Model open_language_model(const std::string& path, ThreadPool& pool);

/// Refuses, as bad input, any other option than those with these flags.
void refuse_all_but(std::initializer_list<std::string_view> flags,
                    const tensorglass::Options& options);

/// The context that the options ask for, or else the model's own up to `usual`.
int64_t context_of(const language::Model& model, const tensorglass::Options& options,
                   int64_t usual = INT64_MAX);

/// A float language model, with the texts to calibrate and to judge it on.
class LanguageSource {
 public:
  /// Unless it `calibrates`, all the text is for judging.
  LanguageSource(const std::string& path, const tensorglass::Options& options, bool calibrates);

  quant::LanguageWork work() const { return {*context.pool, context.progress}; }
  std::vector<Tensor> windows() const {
    return quant::calibration_windows(*model.decoder, calibration_, work());
  }

  pipeline::Context context;
  language::Model model;
  std::vector<language::Token> judged;
  std::string judged_on;

 private:
  std::vector<language::Token> calibration_;
};

}  // namespace tg::api
