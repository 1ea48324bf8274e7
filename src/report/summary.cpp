#include "report/summary.hpp"

#include <algorithm>
#include <climits>
#include <regex>

#include "base/text.hpp"
#include "base/words.hpp"

namespace tg::report {
namespace {

/// A table that can grow with the model shows so many rows on the one screen of `compile`.
constexpr size_t kMostRows = 4;

void add_ports(Table& table, const char* role, const std::vector<TensorSpec>& ports,
               std::span<const std::string> layouts = {}) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const TensorType& type = ports[i].type;
    const bool has_scale = type.quant && !type.quant->is_per_axis();
    const bool has_layout = i < layouts.size() && !layouts[i].empty();
    table.rows.push_back(
        {role, ports[i].name, describe(type) + (has_layout ? " " + layouts[i] : ""),
         has_scale
             ? fmt::format("scale {}, zero point {}", type.quant->scale(), type.quant->zero_point())
             : ""});
  }
}

Table verdict(const Summary& summary, std::string title) {
  // A vendor's command must stay on one line.
  Table table{.title = std::move(title), .wraps = !summary.vendor};
  const int64_t on_cpu = summary.count_on("cpu");
  table.rows.push_back(
      {"layers", summary.npu_calls == 0
                     ? fmt::format("{} on the CPU", on_cpu)
                     : fmt::format("{} on the NPU in {}, {} on the CPU", summary.count_on("npu"),
                                   count_text(summary.npu_calls, "call"), on_cpu)});
  if (summary.figures) {
    table.rows.push_back(
        {"cycles", fmt::format("{:.0f}: simulated for the NPU, estimated for the CPU",
                               summary.figures->cycles)});
  }
  if (const auto& memory = summary.memory) {
    table.rows.push_back(
        {"arena", memory->interpreter_estimate == 0
                      ? size_text(memory->arena)
                      : fmt::format("{}: {} for tensors, and {}{} for {} itself",
                                    size_text(memory->arena + memory->interpreter_estimate),
                                    size_text(memory->arena), summary.deployment.interpreter_hedge,
                                    size_text(memory->interpreter_estimate),
                                    summary.deployment.interpreter)});
    if (memory->fast_scratch > 0)
      table.rows.push_back({"fast scratch", size_text(memory->fast_scratch)});
    if (summary.figures || summary.npu_calls > 0) {
      table.rows.push_back(
          {"NPU constants", fmt::format("{}, and {} of commands", size_text(memory->constants),
                                        size_text(memory->commands))});
    }
    if (memory->fast_constants > 0)
      table.rows.push_back({"fast constants", size_text(memory->fast_constants)});
    if (memory->file) {
      const std::string_view file = summary.deployment.model_file;
      table.rows.push_back(
          {std::string(file.empty() ? "all constants" : file), size_text(*memory->file)});
    }
  }
  for (const auto& [name, difference] : summary.self_test)
    table.rows.push_back(
        {"self-test", fmt::format("{} against the reference: {}", name, describe(difference))});
  if (summary.vendor) add_rows(table, *summary.vendor);
  for (const std::string& warning : summary.warnings) table.rows.push_back({"warning", warning});
  return table;
}

Table figures_table(std::string title, const char* first_column) {
  return {std::move(title), {first_column, "cycles", "SRAM", "SRAM traffic", "external traffic"}};
}

void add_figures(Table& table, std::string label, const compiler::Figures& figures) {
  table.rows.push_back({std::move(label), fmt::format("{:.0f}", figures.cycles),
                        std::to_string(figures.sram_bytes),
                        fmt::format("{:.0f}", figures.sram_traffic_bytes),
                        fmt::format("{:.0f}", figures.external_traffic_bytes)});
}

Table gains_table(const Summary& summary) {
  Table table = figures_table("Without each technique (simulated; bytes)", "plan");
  if (!summary.gains.empty()) add_figures(table, "as compiled", summary.figures.value());
  for (auto [technique, without, fits] : summary.gains) {
    std::ranges::replace(technique, '_', '-');
    add_figures(table, "--no-" + technique + (fits ? "" : ", which does not fit"), without);
  }
  return table;
}

Table curve_table(const Summary& summary) {
  Table table = figures_table("Cycles against SRAM (simulated; bytes)", "--sram");
  for (const auto& [cap, figures] : summary.curve)
    add_figures(table, cap ? std::to_string(*cap) : "none", figures);
  return table;
}

Table branch_table(const Summary& summary) {
  Table table{"Branches; the slower of each counts in the cycles"};
  for (const auto& [layer, then_cycles, else_cycles] : summary.choices) {
    table.rows.push_back({layer, fmt::format("takes {:.0f} cycles if it holds, and {:.0f} if not",
                                             then_cycles, else_cycles)});
  }
  return table;
}

Table layer_table(const Summary& summary) {
  Table layers{"Layers", {"layer", "operator", "output", "runs on"}};
  for (const LayerRow& row : summary.layers) {
    std::string place = row.reason.empty() ? row.device : row.device + ": " + row.reason;
    if (!row.rewrites.empty()) place += ", rewritten " + join(row.rewrites, ", then ");
    layers.rows.push_back({row.name, row.op, row.output, place});
  }
  return layers;
}

Table port_table(const Summary& summary) {
  Table ports{"Inputs and outputs"};
  add_ports(ports, "input", summary.inputs);
  add_ports(ports, "output", summary.outputs);
  if (summary.count_on("application") > 0) {
    add_ports(ports, "board input", summary.board_inputs, summary.board_input_layouts);
    add_ports(ports, "board output", summary.board_outputs, summary.board_output_layouts);
  }
  return ports;
}

/// The tables on quantisation, inputs, outputs and branches, which both commands show.
std::vector<Table> model_tables(const Summary& summary) {
  std::vector<Table> all =
      summary.quantisation ? report::tables(*summary.quantisation) : std::vector<Table>();
  all.insert(all.end(), {port_table(summary), branch_table(summary)});
  return all;
}

/// Gives a row for each reason why layers stay on the CPU, the most common first. Reasons that
/// differ only in their numbers are one cause.
Table fallback_table(const Summary& summary) {
  const std::regex number(R"(\b\d+\b)");
  std::map<std::string, size_t> by_reason;
  std::vector<std::vector<const LayerRow*>> causes;
  for (const LayerRow& row : summary.layers) {
    if (row.device != "cpu" || row.reason.empty()) continue;
    const auto [cause, is_new] =
        by_reason.try_emplace(std::regex_replace(row.reason, number, ""), causes.size());
    if (is_new) causes.emplace_back();
    causes[cause->second].push_back(&row);
  }
  std::ranges::stable_sort(causes, std::greater<>(), [](const auto& rows) { return rows.size(); });
  std::vector<std::string> names;
  for (const auto& rows : causes) names.push_back(rows[0]->name);
  names = short_names(names);
  Table table{.title = "On the CPU, by cause", .wraps = true};
  for (size_t i = 0; i < causes.size(); ++i) {
    const LayerRow& first = *causes[i][0];
    table.rows.push_back({count_text(std::ssize(causes[i]), "layer"),
                          fmt::format("{}{} '{}': {}", causes[i].size() > 1 ? "such as " : "",
                                      first.op, names[i], first.reason)});
  }
  return table;
}

Table answer_table(const Summary& summary, const profile::FirstScreen& screen) {
  Table table{fmt::format("{} on {}", summary.file, summary.target)};
  for (const profile::Answer& answer : screen.answers) {
    table.rows.push_back({std::string(answer.question),
                          answer.basis.empty()
                              ? answer.headline
                              : fmt::format("{} ({})", answer.headline, answer.basis)});
  }
  return table;
}

/// Every row has an action. Advice that has not been tried is shown only in the first rows, and a
/// vendor's command is among the figures instead.
Table step_table(const Summary& summary, const profile::FirstScreen& screen) {
  constexpr size_t kUntriedRows = 2;
  Table table{.title = "What to try next", .wraps = true};
  for (const profile::NextStep& step : screen.steps) {
    if (summary.vendor && step.advice == "`" + summary.vendor->next_command + "`") continue;
    if (step.advice.empty() && table.rows.size() >= kUntriedRows) continue;
    table.rows.push_back({fmt::format("{}.", table.rows.size() + 1),
                          step.what + ". " + (step.advice.empty() ? step.detail : step.advice)});
  }
  return table;
}

/// Keeps a long table's first rows, and says in its title how many it had.
Table at_most(size_t rows, Table table) {
  if (table.rows.size() <= rows + 1) return table;
  table.title += fmt::format(" (the first {} of {})", rows, table.rows.size());
  table.rows.resize(rows);
  return table;
}

}  // namespace

std::vector<Table> tables(const Summary& summary) {
  std::vector<Table> all = model_tables(summary);
  all.insert(all.begin(), layer_table(summary));
  all.insert(all.end(), {curve_table(summary), gains_table(summary),
                         verdict(summary, fmt::format("{} on {}", summary.file, summary.target))});
  return all;
}

std::vector<Table> compile_tables(const Summary& summary, const profile::FirstScreen& screen,
                                  bool lists_layers) {
  const size_t rows = lists_layers ? INT_MAX : kMostRows;
  std::vector<Table> all{answer_table(summary, screen), verdict(summary, "Figures"),
                         at_most(rows, fallback_table(summary))};
  for (Table& table : model_tables(summary)) all.push_back(at_most(2 * rows, std::move(table)));
  all.insert(all.end(), {curve_table(summary), at_most(rows, step_table(summary, screen))});
  if (lists_layers) all.insert(all.end(), {gains_table(summary), layer_table(summary)});
  return all;
}

}  // namespace tg::report
