#include "data/labels/anchors.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "data/labels/table.hpp"

namespace tg::labels {
namespace {

/// Four columns are an SSD's, and are known by a letter, as in "cx", "centre y" or "width".
bool puts_y_first(const Row& heading) {
  if (heading.cells.size() != 4) return false;
  std::string letters;
  for (const std::string& cell : heading.cells) {
    const std::string word = lower_case(cell);
    if (const size_t at = word.find_first_of("xywh"); at != word.npos) letters += word[at];
  }
  if (letters != "xywh" && letters != "yxhw")
    bad_input("line {}: the columns must be x,y,w,h or y,x,h,w", heading.line);
  return letters[0] == 'y';
}

Anchors parse_anchors(std::string text) {
  // People copy them from a model's YAML, as in "- [10,13, 16,30]".
  std::erase_if(text, [](char c) { return c == '[' || c == ']'; });
  const std::vector<Row> rows = parse_table(text);
  Anchors anchors;
  for (const Row& row : rows) {
    for (std::string_view cell : row.cells) {
      if (cell.starts_with("- ")) cell.remove_prefix(2);
      if (const std::optional<double> number = parse_number(cell)) {
        anchors.numbers.push_back(static_cast<float>(*number));
      } else if (&row == &rows.front() && anchors.numbers.empty()) {
        anchors.has_y_first = puts_y_first(row);
        break;
      } else {
        bad_input("line {}: {} is no number", row.line, quote(cell));
      }
    }
  }
  if (anchors.numbers.empty()) bad_input("has no anchors");
  return anchors;
}

}  // namespace

Anchors read_anchors(const std::string& path) {
  const Bytes contents = read_file(path);
  return in_context([&] { return printable(path); },
                    [&] { return parse_anchors(decode_text(contents)); });
}

}  // namespace tg::labels
