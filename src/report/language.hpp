#pragma once

#include "tensorglass/report.hpp"

namespace tg::report {

/// A model's text as a terminal may get it: with its lines and tabs, but no other control
/// character.
std::string shown_text(std::string_view text);

/// What `generate` has measured beside its text.
struct GenerationCosts {
  double open_ms = 0;
  int64_t peak_memory_bytes = 0;
  int threads = 0;
};

/// One sentence with the speeds.
std::string speed_text(const tensorglass::Generation& generation);
tensorglass::Report generation_report(const tensorglass::Generation& generation,
                                      const GenerationCosts& costs, bool has_text);

/// `judged_on` names the text. Unless `written_path` is empty, a package of `bytes` was written
/// there.
tensorglass::Report quality_report(const tensorglass::LanguageQuality& quality,
                                   const std::string& judged_on,
                                   const std::string& written_path = "", int64_t bytes = 0);

/// What `compile` has made of a language model.
struct CompiledLanguage {
  tensorglass::LanguageQuality quality;
  std::string judged_on;
  tensorglass::LanguageSpeed speed;
  int64_t cpu_layers = 0;                              ///< In both graphs together.
  std::vector<std::pair<std::string, int64_t>> files;  ///< Their names and sizes.
  std::vector<std::string> next_commands;
};

tensorglass::Report compiled_report(const CompiledLanguage& compiled);
/// For speeds that were found from a model's first layers.
tensorglass::Report speeds_report(const std::vector<tensorglass::LanguageSpeed>& speeds);

}  // namespace tg::report
