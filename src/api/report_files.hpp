#pragma once

#include "api/job.hpp"
#include "base/file.hpp"
#include "report/page/deployment.hpp"

namespace tg::api {

/// report.json and report.html for what `job` has compiled. Both hold all of `printed`, which is
/// the JSON that compile() returns.
std::vector<OutputFile> report_files(Job& job, const report::Summary& summary,
                                     std::string_view printed);

/// The report of `command` on what `job` has made. `complete` may add what only the caller knows.
report::page::Page report_page(Job& job, const report::Summary& summary, const Options& options,
                               std::string_view command,
                               const std::function<void(report::page::Deployment&)>& complete = {});

/// Where `--report` writes. Refuses, as bad input, a name that does not end in .html.
void check_report_path(const Options& options);

/// `options`, with only what says how a model is read.
Options reading_options(const Options& options);

/// The graph that was compiled, with the model's own inputs and outputs.
Graph source_of(const compiler::Compiled& compiled);

}  // namespace tg::api
