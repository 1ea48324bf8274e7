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

}  // namespace tg::report
