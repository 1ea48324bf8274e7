#pragma once

#include <string>
#include <variant>
#include <vector>

#include "base/bytes.hpp"

namespace tg::report {

/// Text is never taken for a formula.
using Cell = std::variant<std::string, double>;

struct Sheet {
  struct Row {
    std::vector<Cell> cells;
    bool is_bold = false;
  };

  std::string name;
  std::vector<double> widths;  ///< The first columns' widths, in characters.
  std::vector<Row> rows;
};

/// An .xlsx file. The same sheets give the same bytes.
Bytes workbook_bytes(const std::vector<Sheet>& sheets);

}  // namespace tg::report
