#include "report/quantisation.hpp"

#include <fmt/core.h>

#include <cmath>
#include <sstream>

#include "base/text.hpp"
#include "profile/results.hpp"
#include "report/json.hpp"

namespace tg::report {
namespace {

using namespace quant;
using Outputs = std::vector<std::pair<std::string, double>>;

std::string db(double decibels) { return fmt::format("{:.1f}", decibels); }
std::string percent_cell(double share) { return fmt::format("{:.2f}", 100 * share); }

void add_outputs(Table& table, const Outputs& outputs) {
  for (const auto& [name, decibels] : outputs)
    table.rows.push_back({"SQNR of " + quote(name), db(decibels) + " dB"});
}

Json outputs_json(const Outputs& outputs) {
  Json list = Json::array();
  for (const auto& [name, decibels] : outputs)
    list.push_back({{"name", name}, {"sqnr_db", decibels}});
  return list;
}

std::string scheme_text(const QuantisationSummary& summary) {
  if (summary.keeps_numbers) return "the model's own";
  const Recipe& recipe = summary.recipe;
  const Format& format = recipe.format;
  if (!format.rounds_weights()) return word_for(format.activations);
  const bool has_groups = recipe.scheme.weights == Granularity::PerGroup;
  return fmt::format("{}{} activations; {}-bit weights {}{}",
                     format.weight_only ? "" : word_for(recipe.scheme.scales) + " ",
                     word_for(format.activations), format.weight_bits,
                     word_for(recipe.scheme.weights),
                     has_groups ? fmt::format(" of {}", recipe.scheme.group_size) : "");
}

Json layer_json(const LayerDiagnosis& layer) {
  return {{"name", layer.name},
          {"op", layer.op},
          {"dtype", layer.dtype},
          {"own_sqnr_db", layer.own_db},
          {"accumulated_sqnr_db", layer.accumulated_db},
          {"clipping_rate", layer.clipped},
          {"effect_sqnr_db", layer.effect_db},
          {"share", layer.share}};
}

Json cause_json(const LayerDiagnosis& layer) {
  Json json = layer_json(layer);
  json["cause"] = word_for(layer.cause);
  json["evidence"] = layer.evidence;
  return json;
}

Json remedies_json(const std::vector<Remedy>& remedies) {
  Json list = Json::array();
  for (const Remedy& remedy : remedies) {
    list.push_back({{"action", remedy.action},
                    {"how", remedy.how},
                    {"gain_db", remedy.gain_db},
                    {"needs_floats", remedy.needs_floats}});
  }
  return list;
}

void add_remedies(Table& table, const std::vector<Remedy>& remedies) {
  for (const Remedy& remedy : remedies) {
    table.rows.push_back({fmt::format("{:+.1f} dB", remedy.gain_db), remedy.action});
    std::istringstream lines(remedy.how);
    for (std::string line; std::getline(lines, line);) table.rows.push_back({"", "  " + line});
  }
}

std::vector<Table> tables(const Diagnosis& diagnosis, const std::string& judged_on) {
  Table layers{
      fmt::format("Layers (SQNR in dB, simulated on {} samples)", diagnosis.layer_samples),
      {"layer", "operator", "type", "own", "accumulated", "clipped %", "effect", "share %"}};
  for (const LayerDiagnosis& layer : diagnosis.layers) {
    layers.rows.push_back({layer.name, layer.op, layer.dtype, db(layer.own_db),
                           db(layer.accumulated_db), percent_cell(layer.clipped),
                           db(layer.effect_db), fmt::format("{:.1f}", 100 * layer.share)});
  }
  Table repairs{"Repaired: what plain rounding would have broken"};
  for (const auto& [plain, effect_db] : diagnosis.repairs) {
    repairs.rows.push_back(
        {plain.name, fmt::format("from {} to {} dB; {}: {}", db(plain.effect_db), db(effect_db),
                                 word_for(plain.cause), plain.evidence)});
  }
  std::vector<Table> all{layers, repairs};
  for (size_t rank = 0; rank < diagnosis.culprits.size(); ++rank) {
    const auto& [layer, remedies] = diagnosis.culprits[rank];
    Table& table =
        all.emplace_back(Table{fmt::format("Culprit {}: {} {}, with {:.0f}% of the noise", rank + 1,
                                           layer.op, quote(layer.name), 100 * layer.share)});
    table.rows.push_back({"cause", word_for(layer.cause) + ": " + layer.evidence});
    add_remedies(table, remedies);
  }
  Table& result = all.emplace_back(
      Table{fmt::format("The whole model (simulated on {} {})", diagnosis.samples, judged_on)});
  add_outputs(result, diagnosis.outputs_db);
  if (diagnosis.plain_db)
    result.rows.push_back(
        {"with plain rounding", db(*diagnosis.plain_db) + " dB at the worst output"});
  add_remedies(result, diagnosis.remedies);
  if (diagnosis.needs_retraining) {
    result.rows.push_back(
        {"verdict",
         "nothing in the target's integers gains 3 dB: short of floats or more samples, only "
         "quantisation-aware retraining will help"});
  }
  return all;
}

bool is_chosen(const QuantisationSummary::CurvePoint& point, const Recipe& recipe) {
  return recipe.compression ? point.weight_sqnr_db == recipe.compression->weight_sqnr_db
                            : !point.weight_sqnr_db;
}

Table compression_table(const QuantisationSummary& summary) {
  Table table{"Accuracy against flash and cycles (simulated)",
              {"weight_sqnr_db", "worst output, dB", "flash, bytes", "cycles"}};
  if (summary.score) table.columns.push_back(summary.score->metric);
  for (const QuantisationSummary::CurvePoint& point : summary.curve) {
    const std::string setting =
        point.weight_sqnr_db ? fmt::format("{}", *point.weight_sqnr_db) : "none";
    table.rows.push_back({setting + (is_chosen(point, summary.recipe) ? " (chosen)" : ""),
                          point.worst_db >= quant::decibels(0) ? "exact" : db(point.worst_db),
                          std::to_string(point.footprint.flash_bytes),
                          fmt::format("{:.0f}", point.footprint.cycles)});
    if (point.score) table.rows.back().push_back(fmt::format("{:.2f}", *point.score));
  }
  return table;
}

}  // namespace

std::vector<Table> tables(const QuantisationSummary& summary) {
  const bool has_collapsed = summary.raising && summary.raising->collapsed_db;
  Table raised{has_collapsed ? "Raised to restore a collapsed output" : "Raised to meet the budget",
               {"layer", "format"}};
  Table result{fmt::format("Quantisation ({} on {})",
                           summary.is_estimate ? "estimated" : "simulated", summary.judged_on)};
  result.rows.push_back({"scheme", scheme_text(summary)});
  for (const std::string& change : summary.changed_by)
    result.rows.push_back({"changed by", change});
  if (summary.converted_because)
    result.rows.push_back({"converted because", *summary.converted_because});
  add_outputs(result, summary.outputs_db);
  if (!summary.timesteps_db.empty()) {
    const auto [worst, best] =
        std::ranges::minmax(summary.timesteps_db, {}, [](const auto& step) { return step.second; });
    result.rows.push_back(
        {"by timestep", fmt::format("from {} dB at {:g} to {} dB at {:g}", db(worst.second),
                                    worst.first, db(best.second), best.first)});
  }
  if (const auto& score = summary.score)
    result.rows.push_back(
        {score->metric, fmt::format("{:.2f} before, {:.2f} after", score->before, score->after)});
  if (const auto& raising = summary.raising) {
    for (const auto& [name, format] : raising->layers)
      raised.rows.push_back({name, describe_raised(format, summary.recipe.format)});
    result.rows.push_back(
        {"cost of raising",
         fmt::format("{:+.1f}% cycles (estimated)",
                     100 * (raising->cycles_after / raising->cycles_before - 1))});
  }
  return {raised, compression_table(summary), result};
}

Json json_of(const QuantisationSummary& summary) {
  Json json{{"basis", summary.is_estimate ? "estimated" : "simulated"},
            {"scheme", scheme_text(summary)},
            {"judged_on", summary.judged_on},
            {"outputs", outputs_json(summary.outputs_db)}};
  for (const auto& [timestep, sqnr_db] : summary.timesteps_db)
    json["timesteps"].push_back({{"timestep", timestep}, {"sqnr_db", sqnr_db}});
  if (summary.converted_because) json["converted_because"] = *summary.converted_because;
  if (const auto& score = summary.score)
    json["score"] = {{"metric", score->metric}, {"before", score->before}, {"after", score->after}};
  if (const auto& raising = summary.raising) {
    json["raised"] = Json::array();
    for (const auto& [name, format] : raising->layers) {
      json["raised"].push_back({{"name", name},
                                {"activations", word_for(format.activations)},
                                {"weight_bits", format.weight_bits}});
    }
    if (raising->collapsed_db) json["collapsed_sqnr_db"] = *raising->collapsed_db;
    json["estimated_cycles_before"] = std::llround(raising->cycles_before);
    json["estimated_cycles_after"] = std::llround(raising->cycles_after);
  }
  for (const QuantisationSummary::CurvePoint& point : summary.curve) {
    Json& own =
        json["compression"].emplace_back(Json{{"chosen", is_chosen(point, summary.recipe)},
                                              {"sqnr_db", point.worst_db},
                                              {"flash_bytes", point.footprint.flash_bytes},
                                              {"cycles", std::llround(point.footprint.cycles)}});
    if (point.weight_sqnr_db) own["weight_sqnr_db"] = *point.weight_sqnr_db;
    if (point.score) own["score"] = *point.score;
  }
  if (!summary.changed_by.empty()) json["changed_by"] = summary.changed_by;
  if (!summary.keeps_numbers) json["recipe"] = recipe_text(summary.recipe);
  return json;
}

Json json_of(const std::string& file, const Diagnosis& diagnosis) {
  Json json = new_document();
  json["file"] = file;
  json["basis"] = "simulated";
  json["samples"] = diagnosis.samples;
  json["layer_samples"] = diagnosis.layer_samples;
  json["outputs"] = outputs_json(diagnosis.outputs_db);
  if (diagnosis.plain_db) json["plain_sqnr_db"] = *diagnosis.plain_db;
  for (const char* key : {"layers", "culprits", "repairs"}) json[key] = Json::array();
  for (const LayerDiagnosis& layer : diagnosis.layers) json["layers"].push_back(layer_json(layer));
  for (const Culprit& culprit : diagnosis.culprits)
    json["culprits"].emplace_back(cause_json(culprit.layer))["remedies"] =
        remedies_json(culprit.remedies);
  for (const Repair& repair : diagnosis.repairs)
    json["repairs"].emplace_back(cause_json(repair.plain))["repaired_effect_sqnr_db"] =
        repair.effect_db;
  json["remedies"] = remedies_json(diagnosis.remedies);
  json["needs_retraining"] = diagnosis.needs_retraining;
  json["warnings"] = diagnosis.notes;
  return json;
}

tensorglass::Report diagnosis_report(const std::string& file, const Diagnosis& diagnosis,
                                     const std::string& judged_on) {
  return report_of(to_text(tables(diagnosis, judged_on)), json_of(file, diagnosis),
                   profile::result_of(diagnosis));
}

}  // namespace tg::report
