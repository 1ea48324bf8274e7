#pragma once

#include "npu/program/program.hpp"
#include "report/summary.hpp"
#include "tensorglass/report.hpp"

// What each command reports, as text and as JSON. Programs rely on the JSON fields, which
// docs/reference/results.md lists: add fields, and never rename one.
namespace tg::report {

using tensorglass::Report;

Json json_of(const LayerRow& row);
Json json_of(const Summary& summary);
Report summary_report(const Summary& summary);

/// Reports on a model that had `nodes_read` nodes, and was written to `output_path`.
Report optimize_report(const Summary& summary, int64_t nodes_read, const std::string& output_path,
                       int64_t bytes);

/// Reports on a quantised model. `recipe_path` is empty if no recipe was written.
Report quantize_report(const Summary& summary, const std::string& output_path, int64_t bytes,
                       const std::string& recipe_path);

/// `outputs` is empty if they were only scored.
Report run_report(const Target& target, const tensorglass::RunResult& result,
                  const std::vector<NamedArray>& outputs, const std::string& output_path);

/// Says that the programs were written to `output_path` or, if that is empty, gives their text.
Report programs_report(std::span<const Program> programs, const std::string& output_path);

Report targets_report(const std::string& title, const std::vector<Target>& targets);

}  // namespace tg::report
