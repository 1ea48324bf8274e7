#include "report/reports.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/text.hpp"
#include "base/words.hpp"
#include "npu/program/text.hpp"
#include "profile/results.hpp"
#include "report/json.hpp"

namespace tg::report {
namespace {

Json port_json(const std::string& name, const TensorType& type) {
  Json json;
  json["name"] = name;
  json["dtype"] = dtype_name(type.dtype);
  json["shape"] = type.shape;
  if (type.quant && !type.quant->is_per_axis()) {
    json["scale"] = type.quant->scale();
    json["zero_point"] = type.quant->zero_point();
  }
  return json;
}

Json ports_json(const std::vector<TensorSpec>& ports, std::span<const std::string> layouts = {}) {
  Json list = Json::array();
  for (const TensorSpec& port : ports) list.push_back(port_json(port.name, port.type));
  for (size_t i = 0; i < layouts.size(); ++i) {
    if (!layouts[i].empty()) list[i]["layout"] = layouts[i];
  }
  return list;
}

void add_difference(Json& json, const quant::Difference& difference) {
  json["values_differing"] = difference.elements;
  json["largest_error"] = difference.largest;
  if (difference.elements > 0) json["sqnr_db"] = difference.sqnr_db;
}

void add_memory(Json& json, const MemoryUse& memory) {
  json["arena_bytes"] = memory.arena;
  json["interpreter_bytes_estimate"] = memory.interpreter_estimate;
  json["fast_scratch_bytes"] = memory.fast_scratch;
  json["sram_bytes"] = memory.sram;
  json["constant_bytes"] = memory.constants;
  if (memory.fast_constants > 0) json["fast_constant_bytes"] = memory.fast_constants;
  json["command_bytes"] = memory.commands;
  if (memory.file) json["flash_bytes"] = *memory.file;
}

Json figures_json(const compiler::Figures& figures) {
  return {{"cycles", std::llround(figures.cycles)},
          {"sram_bytes", figures.sram_bytes},
          {"sram_traffic_bytes", std::llround(figures.sram_traffic_bytes)},
          {"external_traffic_bytes", std::llround(figures.external_traffic_bytes)}};
}

void add_schedule(Json& json, const Summary& summary) {
  Json& schedule = json["schedule"] = figures_json(summary.figures.value());
  schedule["basis"] = "simulated";
  for (const auto& [layer, then_cycles, else_cycles] : summary.choices) {
    schedule["branches"].push_back({{"name", layer},
                                    {"then_cycles", std::llround(then_cycles)},
                                    {"else_cycles", std::llround(else_cycles)}});
  }
  for (const auto& [technique, without, fits] : summary.gains)
    (schedule["without"][technique] = figures_json(without))["fits"] = fits;
  for (const auto& [cap, figures] : summary.curve) {
    Json point = figures_json(figures);
    point["cap_bytes"] = cap ? Json(*cap) : Json();
    schedule["pareto"].push_back(std::move(point));
  }
}

void add_vendor(Json& json, Table& table, const Summary& summary) {
  if (!summary.vendor) return;
  json["vendor"] = json_of(*summary.vendor);
  add_rows(table, *summary.vendor);
}

}  // namespace

Json json_of(const LayerRow& row) {
  Json json;
  json["name"] = row.name;
  json["folded"] = row.folded;
  json["op"] = row.op;
  json["output"] = row.output;
  json["device"] = row.device;
  if (!row.rewrites.empty()) json["rewrites"] = row.rewrites;
  if (!row.reason.empty()) json["reason"] = row.reason;
  return json;
}

Json json_of(const Summary& summary) {
  Json json = new_document();
  json["file"] = summary.file;
  json["target"] = summary.target;
  json["npu_ops"] = summary.count_on("npu");
  json["cpu_ops"] = summary.count_on("cpu");
  json["npu_calls"] = summary.npu_calls;
  if (summary.memory) add_memory(json, *summary.memory);
  if (summary.figures) add_schedule(json, summary);
  if (summary.quantisation) json["quantisation"] = json_of(*summary.quantisation);
  if (summary.vendor) json["vendor"] = json_of(*summary.vendor);
  for (const auto& [name, difference] : summary.self_test)
    add_difference(json["self_test"].emplace_back(Json{{"name", name}}), difference);
  json["inputs"] = ports_json(summary.inputs);
  json["outputs"] = ports_json(summary.outputs);
  if (!summary.board_outputs.empty()) {
    json["board_inputs"] = ports_json(summary.board_inputs, summary.board_input_layouts);
    json["board_outputs"] = ports_json(summary.board_outputs, summary.board_output_layouts);
    json["micro_operators"] = summary.kernels;
  }
  json["warnings"] = summary.warnings;
  Json& layers = json["layers"] = Json::array();
  for (const LayerRow& row : summary.layers) layers.push_back(json_of(row));
  return json;
}

Report summary_report(const Summary& summary) {
  return report_of(to_text(tables(summary)), json_of(summary), result_of(summary));
}

Report optimize_report(const Summary& summary, int64_t nodes_read, const std::string& output_path,
                       int64_t bytes) {
  Json json = new_document();
  json["target"] = summary.target;
  json["nodes_read"] = nodes_read;
  json["nodes"] = summary.layers.size();
  json["bytes"] = bytes;
  json["warnings"] = summary.warnings;
  Json& layers = json["rewritten"] = Json::array();
  Table rewritten{"Rewritten for " + summary.target, {"layer", "how"}};
  for (const LayerRow& row : summary.layers) {
    if (row.rewrites.empty() || (!rewritten.rows.empty() && rewritten.rows.back()[0] == row.name))
      continue;
    layers.push_back({{"name", row.name}, {"rewrites", row.rewrites}});
    rewritten.rows.push_back({row.name, join(row.rewrites, "; ")});
  }
  Table result{
      "Written to " + output_path,
      {},
      {{"operators", fmt::format("{}, from {} as read", summary.layers.size(), nodes_read)},
       {"size", size_text(bytes)}}};
  add_vendor(json, result, summary);
  return report_of(to_text({rewritten, result}), json,
                   tensorglass::WrittenModel{result_of(summary), bytes});
}

Report quantize_report(const Summary& summary, const std::string& output_path, int64_t bytes,
                       const std::string& recipe_path) {
  Json json = new_document();
  json["target"] = summary.target;
  json["bytes"] = bytes;
  if (!recipe_path.empty()) json["recipe_path"] = recipe_path;
  if (summary.quantisation) json["quantisation"] = json_of(*summary.quantisation);
  json["warnings"] = summary.warnings;
  std::vector<Table> all =
      summary.quantisation ? tables(*summary.quantisation) : std::vector<Table>();
  Table& result =
      all.emplace_back(Table{"Written to " + output_path, {}, {{"size", size_text(bytes)}}});
  if (!recipe_path.empty()) result.rows.push_back({"recipe", recipe_path});
  add_vendor(json, result, summary);
  return report_of(to_text(all), json,
                   tensorglass::WrittenModel{result_of(summary), bytes, recipe_path});
}

Report run_report(const Target& target, const tensorglass::RunResult& result,
                  const std::vector<NamedArray>& outputs, const std::string& output_path) {
  const auto& [simulated, samples, files, differences, metric, score] = result;
  Json json = new_document();
  json["target"] = target.name;
  json["simulated"] = simulated;
  json["samples"] = samples;
  if (!files.empty()) json["files"] = files;
  Json& list = json["outputs"] = Json::array();
  Table table{fmt::format("{} {} {}{}", count_text(samples, "sample"),
                          simulated ? "simulated on" : "run on",
                          simulated ? target.name : "the CPU",
                          output_path.empty() ? "" : ", written to " + output_path)};
  for (size_t i = 0; i < outputs.size(); ++i) {
    const auto& [name, array] = outputs[i];
    Json& entry = list.emplace_back(port_json(name, array.type));
    table.rows.push_back({name, describe(array.type)});
    if (differences.empty()) continue;
    const quant::Difference difference{differences[i].values_differing,
                                       differences[i].largest_error, differences[i].sqnr_db};
    add_difference(entry, difference);
    table.rows.back().push_back("against the expected: " + describe(difference));
  }
  if (score) {
    json["metric"] = metric;
    json["score"] = *score;
    table.rows.push_back({metric, fmt::format("{:.2f}%", *score)});
  }
  return report_of(to_text({table}), json, result);
}

Report programs_report(std::span<const Program> programs, const std::string& output_path) {
  tensorglass::AssemblyResult result{std::ssize(programs)};
  for (const Program& program : programs) result.instructions += std::ssize(program.instructions);
  Json json = new_document();
  json["npu_calls"] = result.npu_calls;
  json["instructions"] = result.instructions;
  const std::string text = output_path.empty()
                               ? tg::to_text(programs)
                               : fmt::format("{} instructions written to {}\n", result.instructions,
                                             printable(output_path));
  if (output_path.empty()) json["assembly"] = text;
  return report_of(text, json, result);
}

Report targets_report(const std::string& title, const std::vector<Target>& targets) {
  Json json = new_document();
  Json& list = json["targets"] = Json::array();
  Table table{title};
  std::vector<tensorglass::TargetInfo> result;
  for (const Target& target : targets) {
    Json& entry = list.emplace_back();
    entry["name"] = target.name;
    entry["description"] = target.description;
    entry["vendor_profile"] = target.vendor != nullptr;
    table.rows.push_back({target.name, target.description});
    result.push_back(profile::result_of(target));
  }
  return report_of(to_text({table}), json, result);
}

}  // namespace tg::report
