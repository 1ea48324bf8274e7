#pragma once

#include <string>
#include <vector>

namespace tg::report {

/// Rows of text under a heading. Cells may hold anything: each output escapes them.
struct Table {
  std::string title;
  std::vector<std::string> columns;  ///< Empty for a list of labels and values.
  std::vector<std::vector<std::string>> rows;
  bool wraps = false;  ///< The last column holds sentences, which a terminal breaks into lines.
};

/// Cuts long names to `widest` letters, and keeps their ends, where generated names differ.
/// Different names stay different, even if they then have to be wider.
std::vector<std::string> short_names(std::vector<std::string> names, size_t widest = 48);

/// Aligns the columns, and those that hold only numbers to the right. Tables without rows are left
/// out.
std::string to_text(const std::vector<Table>& tables);

/// Makes `text` printable, and escapes it for an element or an attribute of HTML or SVG.
std::string xml_text(std::string_view text);

}  // namespace tg::report
