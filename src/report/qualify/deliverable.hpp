#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.hpp"
#include "tensorglass/report.hpp"

// What `qualify` writes. docs/guides/qualify.md describes each file.
namespace tg::report::qualify {

struct Check {
  enum class Status : uint8_t { Pass, Fail, Skipped };

  std::string id;  ///< For programs; it never changes.
  Status status = Status::Pass;
  std::string finding;  ///< What was found, and the limit.
  std::string remedy;   ///< Empty if it passes.

  /// `remedy` is kept only for a failure.
  static Check of(std::string id, bool passes, std::string finding, std::string remedy);
  /// For want of a limit or of something to compare with. It fails nothing.
  static Check skipped(std::string id, std::string finding, std::string remedy);

  /// "PASS", "FAIL" or "SKIPPED".
  const char* word() const;
};

struct Deliverable {
  std::vector<Check> checks;
  /// The first is the one that it goes by. Paths are within the output folder.
  std::vector<OutputFile> files;

  bool passes() const;
  const char* word() const { return passes() ? "PASS" : "FAIL"; }
  void add_file(std::string name, std::string_view text);
};

/// What is being qualified, for the head of each file.
struct Subject {
  std::string file;
  std::string target;

  /// A sentence that says that all figures are simulated.
  std::string basis() const;
};

/// How a Markdown file starts: with its verdict, and what each check has found.
std::string markdown_head(std::string_view title, const Subject& subject, const Deliverable& of);

tensorglass::Report qualification_report(const Subject& subject, const std::string& folder,
                                         const std::vector<Deliverable>& deliverables);

}  // namespace tg::report::qualify
