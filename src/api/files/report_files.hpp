#pragma once

#include "api/building/build.hpp"
#include "base/file.hpp"
#include "report/page/deployment.hpp"

namespace tg::api {

/// report.json and report.html for what has been compiled. Both hold all of `printed`, which is
/// the JSON that compile() returns.
std::vector<OutputFile> report_files(const Built& built, const report::Summary& summary,
                                     const report::Json& printed);

/// The report of `command` on what has been built. `complete` may add what only the caller knows.
report::page::Page report_page(
    const Built& built, const report::Summary& summary, const Options& options,
    std::string_view command, const std::function<void(report::page::PageSubject&)>& complete = {});

/// Where `--report` writes. Refuses, as bad input, a name that does not end in .html.
void check_report_path(const Options& options);

/// The graph that was compiled, with the model's own inputs and outputs.
Graph source_of(const compiler::Compiled& compiled);

}  // namespace tg::api
