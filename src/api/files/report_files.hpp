#pragma once

#include "api/building/build.hpp"
#include "base/file.hpp"
#include "report/page/deployment.hpp"

namespace tg::api {

/// The report of `command` on what has been built. `complete` may add what only the caller knows.
report::page::Page report_page(
    const Built& built, const profile::Summary& summary, const Options& options,
    std::string_view command, const std::function<void(report::page::PageSubject&)>& complete = {});

/// Refuses, as bad input, a path for `--report` that does not end in .html.
void check_report_path(const Options& options);

/// Gives the result's page as the file that the options name, or no file if they name none.
std::vector<OutputFile> page_file(const tensorglass::Report& result, const Options& options);

}  // namespace tg::api
