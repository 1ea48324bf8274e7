#include "report/qualify/deliverable.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "profile/statistics.hpp"
#include "report/documents.hpp"
#include "report/json.hpp"
#include "report/profile/output.hpp"

namespace tg::report {
namespace {

using namespace qualify;
using enum ContractRow::Column;
using tensorglass::Inference;

ContractRow remark(const char* kind, std::string name, std::string verdict, std::string note) {
  ContractRow row{{kind, std::move(name)}};
  row[kVerdict] = std::move(verdict);
  row[kNote] = std::move(note);
  return row;
}

/// The remarks come first, and mean nothing to read_contract().
std::string contract_text(const Contract& contract, const std::vector<ContractRow>& remarks) {
  const auto line = [](const std::string& first, const auto& others) {
    std::vector<std::string> cells{first};
    cells.insert(cells.end(), others.begin(), others.end());
    return csv_line(cells);
  };
  const std::string format = std::to_string(kFormat);
  std::string text = line("format", kHeadings);
  for (const ContractRow& row : remarks) text += line(format, row.cells);
  if (contract.headroom) {
    ContractRow row{{"headroom", "sram"}};
    row[kAddress] = std::to_string(contract.headroom->start);
    row[kBytes] = std::to_string(contract.headroom->bytes);
    text += line(format, row.cells);
  }
  for (const ContractRow& row : contract.tensors) text += line(format, row.cells);
  return text;
}

/// A Markdown file starts with its verdict, and with what each check has found.
std::string markdown_head(std::string_view title, const Subject& subject, const Verdict& of) {
  Table checks{"Checks", {"check", "verdict", "found", "what to change"}};
  for (const Check& check : of.checks)
    checks.rows.push_back({check.id, check.word(), check.finding, check.remedy});
  return fmt::format("# {}: {}\n\n{}\n\n{}", title, of.word(), markdown_text(subject.basis()),
                     to_markdown(checks));
}

Json verdict_json(const Subject& subject, bool has_passed) {
  Json json = new_document();
  json["file"] = subject.file;
  json["target"] = subject.target;
  json["simulated"] = true;
  json["passed"] = has_passed;
  return json;
}

Json checks_json(const std::vector<Check>& checks) {
  Json list = Json::array();
  for (const Check& check : checks) {
    Json& json = list.emplace_back();
    json["id"] = check.id;
    json["status"] = lower_case(check.word());
    json["finding"] = check.finding;
    if (!check.remedy.empty()) json["remedy"] = check.remedy;
  }
  return list;
}

Json range_json(const std::vector<double>& values) {
  return {{"min", std::ranges::min(values)},
          {"mean", profile::mean(values)},
          {"p99", profile::quantile(values, 0.99)},
          {"max", std::ranges::max(values)}};
}

Json entry_json(const runtime::ClientHistory::Entry& entry) {
  const Inference& record = entry.inference;
  Json json;
  json["start_ms"] = record.start_ms;
  json["latency_ms"] = record.latency_ms;
  json["outcome"] = name(record.outcome);
  json["plan"] = record.plan;
  json["error"] = error_code(entry).empty() ? Json() : Json(error_code(entry));
  json["celsius"] = record.celsius;
  json["volts"] = record.volts;
  json["clock_mhz"] = record.clock_mhz;
  return json;
}

}  // namespace

Deliverable& Deliverable::add_file(std::string name, std::string_view text) {
  files.push_back({std::move(name), {text.begin(), text.end()}});
  return *this;
}

std::string Subject::basis() const {
  return fmt::format(
      "All figures for {} on {} are simulated, and the host's times estimated; none is from "
      "silicon.",
      file, target);
}

Deliverable tensor_files(const Subject& subject, const TensorVerdict& tensors) {
  std::vector<ContractRow> remarks{remark("note", "basis", tensors.word(), subject.basis())};
  for (const Check& check : tensors.checks)
    remarks.push_back(
        remark("check", check.id, check.word(),
               check.finding + (check.remedy.empty() ? "" : ". To change it, " + check.remedy)));
  for (const std::string& change : tensors.changes)
    remarks.push_back(remark("note", "difference", "FAIL", change));
  Deliverable result{tensors};
  result.add_file("tensors.csv", contract_text(tensors.contract, remarks));
  const ContractRow use = remark("note", "use", "", "Give this file to `compile --contract`.");
  if (tensors.remedy) result.add_file("remedy.csv", contract_text(*tensors.remedy, {use}));
  return result;
}

Deliverable mapping_file(const Subject& subject, const Mapping& mapping) {
  Table table{
      "Operators",
      {"operator", "type", "runs on", "instructions", "cycles", "units", "against the reference"}};
  for (const Operator& one : mapping.operators) {
    std::set<std::string> units;
    for (const std::string_view unit : one.units) units.insert(unit == "dma" ? "DMA" : words(unit));
    table.rows.push_back({one.name, one.type, one.place, one.instructions,
                          one.cycles ? fmt::format("{:.0f}", *one.cycles) : "",
                          join(std::vector(units.begin(), units.end()), ", "), one.verdict});
  }
  constexpr const char* kLegend =
      "Instructions are those of the decoded binary, numbered as in `tensorglass profile --level "
      "instructions`.\n"
      "\"equal\": on the first sample, the kernels wrote the reference's result for that operator, "
      "bit for bit.\n"
      "\"through the outputs\": its result was not found whole in the NPU's memory, so only the "
      "outputs vouch for it.\n";
  return Deliverable{mapping}.add_file(
      "mapping.md",
      markdown_head("Operator mapping", subject, mapping) + to_markdown(table) + kLegend);
}

Deliverable handshake_file(const Subject& subject, const Handshake& handshake) {
  std::string text = markdown_head("Register handshake", subject, handshake);
  for (size_t i = 0; i < handshake.checks.size(); ++i) {
    text += to_markdown({fmt::format("{}: {}", handshake.checks[i].id, handshake.checks[i].word()),
                         {"ms", "moment", "register", "value", "fields"},
                         handshake.readings[i]});
  }
  return Deliverable{handshake}.add_file("handshake.md", text);
}

Deliverable stress_file(const Subject& subject, const runtime::Scenario& scenario,
                        const runtime::History& history, const Stress& stress) {
  constexpr size_t kMostListed = 10'000;
  const auto& entries = history.clients[0].inferences;
  const Scores& scores = stress.scores;
  Json json = verdict_json(subject, stress.passes());
  json["basis"] = subject.basis();
  json["checks"] = checks_json(stress.checks);
  json["scenario"] = scenario.description;
  json["seed"] = scenario.seed;
  json["count"] = entries.size();
  json["accuracy"] = {{"metric", scores.metric},
                      {"undisturbed", scores.undisturbed},
                      {"stressed", scores.stressed},
                      {"drop", scores.undisturbed - scores.stressed}};
  json["error_codes"] = stress.error_codes;
  json["jitter_percent"] = 100 * profile::jitter(times_of(history, &Inference::latency_ms));
  for (const auto& [key, part] : {std::pair("latency_ms", &Inference::latency_ms),
                                  {"celsius", &Inference::celsius},
                                  {"volts", &Inference::volts},
                                  {"clock_mhz", &Inference::clock_mhz}})
    json[key] = range_json(times_of(history, part));
  for (const auto& entry : std::span(entries).first(std::min(entries.size(), kMostListed)))
    json["inferences"].push_back(entry_json(entry));
  return Deliverable{stress}.add_file("stress.json", to_string(json));
}

tensorglass::Report qualification_report(const Subject& subject, const std::string& folder,
                                         const std::vector<Deliverable>& deliverables) {
  const bool has_passed =
      std::ranges::all_of(deliverables, &Verdict::passes, &Deliverable::verdict);
  Json json = verdict_json(subject, has_passed);
  std::vector<Table> tables;
  std::vector<tensorglass::DeliverableResult> result;
  Table verdict{fmt::format("{} on {} (simulated); the files are in {}", subject.file,
                            subject.target, folder)};
  for (const auto& [one, files] : deliverables) {
    const std::string& name = files[0].path;
    result.push_back({name, one.passes(), {one.checks.begin(), one.checks.end()}});
    Json& entry = json["deliverables"].emplace_back();
    entry["file"] = name;
    entry["passed"] = one.passes();
    entry["checks"] = checks_json(one.checks);
    Table& table = tables.emplace_back(Table{name});
    for (const Check& check : one.checks) {
      table.rows.push_back({check.word(), check.finding});
      if (!check.remedy.empty()) table.rows.push_back({"", "-> " + check.remedy});
    }
    const auto skipped = std::ranges::count(one.checks, Check::Status::Skipped, &Check::status);
    verdict.rows.push_back({one.word(), skipped == 0 ? name
                                                     : fmt::format("{}, with {} skipped", name,
                                                                   count_text(skipped, "check"))});
  }
  tables.push_back(std::move(verdict));
  return report_of(to_text(tables), json, std::move(result), has_passed);
}

}  // namespace tg::report
