#include "report/qualify/deliverable.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/words.hpp"
#include "report/documents.hpp"
#include "report/qualify/json.hpp"

namespace tg::report::qualify {

Check Check::of(std::string id, bool passes, std::string finding, std::string remedy) {
  return {std::move(id), passes ? Status::Pass : Status::Fail, std::move(finding),
          passes ? std::string() : std::move(remedy)};
}

Check Check::skipped(std::string id, std::string finding, std::string remedy) {
  return {std::move(id), Status::Skipped, std::move(finding), std::move(remedy)};
}

const char* Check::word() const {
  return status == Status::Pass ? "PASS" : status == Status::Fail ? "FAIL" : "SKIPPED";
}

bool Deliverable::passes() const {
  return std::ranges::count(checks, Check::Status::Fail, &Check::status) == 0;
}

void Deliverable::add_file(std::string name, std::string_view text) {
  files.push_back({std::move(name), {text.begin(), text.end()}});
}

std::string Subject::basis() const {
  return fmt::format(
      "All figures for {} on {} are simulated, and the host's times estimated; none is from "
      "silicon.",
      file, target);
}

std::string markdown_head(std::string_view title, const Subject& subject, const Deliverable& of) {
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

tensorglass::Report qualification_report(const Subject& subject, const std::string& folder,
                                         const std::vector<Deliverable>& deliverables) {
  const bool has_passed = std::ranges::all_of(deliverables, &Deliverable::passes);
  Json json = verdict_json(subject, has_passed);
  std::vector<Table> tables;
  Table verdict{fmt::format("{} on {} (simulated); the files are in {}", subject.file,
                            subject.target, folder)};
  for (const Deliverable& one : deliverables) {
    const std::string& name = one.files[0].path;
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
  return {to_text(tables), to_string(json), has_passed};
}

}  // namespace tg::report::qualify
