#pragma once

#include <span>

#include "report/table.hpp"

// Text from a model, as it may stand in files that other programs interpret.
namespace tg::report {

/// Formats one line of CSV. A cell that a spreadsheet would take for a formula gets an apostrophe
/// in front.
std::string csv_line(std::span<const std::string> cells);

/// Escapes text so that it makes no markup, links or HTML.
std::string markdown_text(std::string_view text);

/// Formats a table, with its title as a heading. The table must have columns.
std::string to_markdown(const Table& table);

}  // namespace tg::report
