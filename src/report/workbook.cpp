#include "report/workbook.hpp"

#include <unistd.h>
#include <xlsxwriter.h>

#include <cmath>
#include <filesystem>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"

namespace tg::report {
namespace {

/// The library writes only to files.
struct TemporaryFolder {
  TemporaryFolder() {
    std::error_code error;
    path = std::filesystem::temp_directory_path(error) / "tensorglass-XXXXXX";
    if (error || !mkdtemp(path.data()))
      fault("the workbook needs a folder for temporary files; set TMPDIR to one");
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  std::string path;
};

std::string cell_text(std::string_view text) {
  constexpr size_t kLongest = 8000;
  std::string result;
  const std::string plain = printable(text.substr(0, kLongest));
  for (size_t i = 0; i < plain.size(); ++i) {
    // A workbook reads "_x0041_" as an escaped letter.
    const bool starts_escape =
        plain.compare(i, 2, "_x") == 0 && i + 6 < plain.size() && plain[i + 6] == '_';
    result += starts_escape ? "_x005F_" : std::string(1, plain[i]);
  }
  return result;
}

void add_sheet(lxw_workbook* book, const Sheet& sheet, lxw_format* bold, lxw_format* decimal) {
  lxw_worksheet* page = workbook_add_worksheet(book, sheet.name.c_str());
  TG_ASSERT(page && sheet.rows.size() <= LXW_ROW_MAX);
  for (size_t i = 0; i < sheet.widths.size(); ++i)
    worksheet_set_column(page, i, i, sheet.widths[i], nullptr);
  for (size_t row = 0; row < sheet.rows.size(); ++row) {
    const auto& [cells, is_bold] = sheet.rows[row];
    for (size_t column = 0; column < cells.size(); ++column) {
      if (const auto* number = std::get_if<double>(&cells[column])) {
        worksheet_write_number(page, row, column, *number,
                               *number == std::floor(*number) ? nullptr : decimal);
      } else {
        worksheet_write_string(page, row, column,
                               cell_text(std::get<std::string>(cells[column])).c_str(),
                               is_bold ? bold : nullptr);
      }
    }
  }
}

}  // namespace

Bytes workbook_bytes(const std::vector<Sheet>& sheets) {
  TemporaryFolder folder;
  const std::string path = folder.path + "/book.xlsx";
  lxw_workbook_options options{.tmpdir = folder.path.data()};
  lxw_workbook* book = workbook_new_opt(path.c_str(), &options);
  if (!book) throw std::bad_alloc();
  // The date is fixed at the year 2000, so that the bytes repeat.
  lxw_doc_properties properties{.created = 946684800};
  workbook_set_properties(book, &properties);
  lxw_format* bold = workbook_add_format(book);
  format_set_bold(bold);
  lxw_format* decimal = workbook_add_format(book);
  format_set_num_format(decimal, "0.0000");
  for (const Sheet& sheet : sheets) add_sheet(book, sheet, bold, decimal);
  if (const lxw_error error = workbook_close(book); error != LXW_NO_ERROR)
    fault("the workbook cannot be written: {}", lxw_strerror(error));
  return read_file(path);
}

}  // namespace tg::report
