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

Table quality_table(const tensorglass::LanguageQuality& quality, std::string_view basis,
                    const std::string& judged_on, Json& json) {
  json["judged_on"] = judged_on;
  json["judged_tokens"] = quality.tokens;
  json["kl"] = quality.kl;
  json["top1_agreement"] = quality.top1_agreement;
  json["perplexity"] = quality.perplexity;
  json["float_perplexity"] = quality.float_perplexity;
  return {fmt::format("Against the float model, {} on {} of {}", basis,
                      count_text(quality.tokens, "token"), judged_on),
          {},
          {{"KL divergence", fmt::format("{:.4f} nats a token", quality.kl)},
           {"top-1 agreement", percent(quality.top1_agreement, 1)},
           {"perplexity", fmt::format("{:.2f}, and {:.2f} in float", quality.perplexity,
                                      quality.float_perplexity)}}};
}

Table speed_table(const std::string& title, std::span<const tensorglass::LanguageSpeed> speeds,
                  Json& json) {
  Table table{title,
              {"target", "context", "first token, ms", "bound", "tokens/s", "bound", "basis"}};
  for (const tensorglass::LanguageSpeed& speed : speeds) {
    std::vector<std::string> label = speed.settings;
    label.insert(label.begin(), speed.target);
    std::vector<std::string>& cells =
        table.rows.emplace_back(std::vector{join(label, " "), std::to_string(speed.context)});
    Json& row = json["speeds"].emplace_back(
        Json{{"target", speed.target}, {"settings", speed.settings}, {"context", speed.context}});
    if (!speed.failure.empty()) {
      cells.insert(cells.end(), {"", "", "", "", speed.failure});
      row["failure"] = speed.failure;
      continue;
    }
    const std::string basis = speed.is_simulated ? "simulated" : "estimated";
    cells.insert(cells.end(),
                 {fmt::format("{:.1f}", speed.first_token_ms), speed.prompt_bound,
                  fmt::format("{:.1f}", speed.tokens_per_second), speed.decode_bound, basis});
    row.update({{"first_token_ms", speed.first_token_ms},
                {"prompt_bound", speed.prompt_bound},
                {"tokens_per_second", speed.tokens_per_second},
                {"decode_bound", speed.decode_bound},
                {"basis", basis}});
  }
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
  std::vector<Table> tables{quality_table(quality, "measured", judged_on, json)};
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

tensorglass::Report compiled_report(const CompiledLanguage& compiled) {
  Json json = new_document();
  json["cpu_ops"] = compiled.cpu_layers;
  json["next_commands"] = compiled.next_commands;
  Table written{"Written"};
  for (const auto& [name, bytes] : compiled.files) {
    written.rows.push_back({name, size_text(bytes)});
    json["files"].push_back({{"name", name}, {"bytes", bytes}});
  }
  const std::string title = fmt::format("With a prompt that fills the context, and {} on the CPU",
                                        count_text(compiled.cpu_layers, "layer"));
  std::string text =
      to_text({quality_table(compiled.quality, "computed on the CPU in the graphs' numbers",
                             compiled.judged_on, json),
               speed_table(title, {&compiled.speed, 1}, json), written});
  for (const std::string& command : compiled.next_commands)
    text += fmt::format("\nNext: {}\n", printable(command));
  return report_of(text, json, compiled.quality);
}

tensorglass::Report speeds_report(const std::vector<tensorglass::LanguageSpeed>& speeds) {
  Json json = new_document();
  const Table table = speed_table(
      "With a prompt that fills the context, scaled up from two layers and the head", speeds, json);
  return report_of(to_text({table}), json, speeds);
}

}  // namespace tg::report
