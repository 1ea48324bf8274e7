#include "report/language.hpp"

#include <fmt/format.h>

#include "base/text.hpp"
#include "base/words.hpp"
#include "report/json.hpp"
#include "report/table.hpp"

namespace tg::report {
namespace {

using tensorglass::LanguageLoss;

/// Lists the worst parts first. The JSON has all of them, in the model's order.
Table loss_table(const std::string& title, std::vector<LanguageLoss> losses, Json& rows) {
  constexpr size_t kMostShown = 10;
  double total = 0;
  for (const auto& [part, kl, agreement] : losses) {
    rows.push_back({{"part", part}, {"kl", kl}, {"top1_agreement", agreement}});
    total += kl;
  }
  std::ranges::stable_sort(losses, std::greater(), &LanguageLoss::kl);
  losses.resize(std::min(losses.size(), kMostShown));
  Table table{title, {"part", "KL", "share", "top-1 agreement"}};
  for (const auto& [part, kl, agreement] : losses)
    table.rows.push_back({part, fmt::format("{:.4f}", kl), percent(total > 0 ? kl / total : 0),
                          percent(agreement, 1)});
  return table;
}

}  // namespace

std::string shown_text(std::string_view text) {
  std::string shown;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\n\t", start), text.size());
    shown += printable(text.substr(start, end - start));
    shown += text.substr(end, 1);
    start = end + 1;
  }
  return shown;
}

std::string speed_text(const tensorglass::Generation& generation) {
  const std::string rate = generation.tokens.size() > 1
                               ? fmt::format(" at {:.0f} a second", generation.tokens_per_second)
                               : "";
  return fmt::format("read {} in {:.0f} ms and wrote {}{} (measured); stopped by {}",
                     count_text(generation.prompt_tokens, "token"), generation.first_token_ms,
                     generation.tokens.size(), rate, generation.stop);
}

tensorglass::Report generation_report(const tensorglass::Generation& generation,
                                      const GenerationCosts& costs, bool has_text) {
  Json json = new_document();
  json["tokens"] = generation.tokens;
  json["text"] = generation.text;
  json["stop"] = generation.stop;
  json["prompt_tokens"] = generation.prompt_tokens;
  json["open_ms"] = costs.open_ms;
  json["first_token_ms"] = generation.first_token_ms;
  json["prompt_tokens_per_second"] = generation.prompt_tokens_per_second;
  json["tokens_per_second"] = generation.tokens_per_second;
  json["peak_memory_bytes"] = costs.peak_memory_bytes;
  json["threads"] = costs.threads;
  return report_of(has_text ? shown_text(generation.text) + "\n" : "", json, generation);
}

tensorglass::Report quality_report(const tensorglass::LanguageQuality& quality,
                                   const std::string& judged_on, const std::string& written_path,
                                   int64_t bytes) {
  Json json = new_document();
  json["judged_on"] = judged_on;
  json["judged_tokens"] = quality.tokens;
  json["kl"] = quality.kl;
  json["top1_agreement"] = quality.top1_agreement;
  json["perplexity"] = quality.perplexity;
  json["float_perplexity"] = quality.float_perplexity;
  std::vector<Table> tables{
      {fmt::format("Against the float model, measured on {} of {}",
                   count_text(quality.tokens, "token"), judged_on),
       {},
       {{"KL divergence", fmt::format("{:.4f} nats a token", quality.kl)},
        {"top-1 agreement", percent(quality.top1_agreement, 1)},
        {"perplexity", fmt::format("{:.2f}, and {:.2f} in float", quality.perplexity,
                                   quality.float_perplexity)}}}};
  if (!quality.kinds.empty()) {
    tables.push_back(loss_table("With only one kind of matrix quantised, on the text's start",
                                quality.kinds, json["kinds"]));
    tables.push_back(loss_table("The layers that lose the most when only they are quantised",
                                quality.layers, json["layers"]));
  }
  if (!written_path.empty()) {
    json["output"] = written_path;
    json["bytes"] = bytes;
    tables.push_back({"Written", {}, {{written_path, size_text(bytes)}}});
  }
  return report_of(to_text(tables), json, quality);
}

}  // namespace tg::report
