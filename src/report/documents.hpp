#pragma once

#include <span>

#include "report/table.hpp"

// Text from a model, as it may stand in files that other programs interpret.
namespace tg::report {

/// One line. A cell that a spreadsheet would take for a formula gets an apostrophe in front.
std::string csv_line(std::span<const std::string> cells);

/// Without any markup, links or HTML.
std::string markdown_text(std::string_view text);

/// Under its title as a heading. It must have columns.
std::string to_markdown(const Table& table);

}  // namespace tg::report
