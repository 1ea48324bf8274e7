#include "data/labels/class_table.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include <set>
#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "data/labels/row_order.hpp"
#include "data/labels/table.hpp"

namespace tg::labels {
namespace {

/// Columns of names and labels are looked for among this many.
constexpr size_t kMostColumns = 64;

bool is_label_heading(std::string_view cell) {
  const std::string word = lower_case(cell);
  const auto has = [&](const char* part) { return word.find(part) != word.npos; };
  return !has("pred") && !has_image_ending(word) &&
         (word == "y" || word == "gt" || word == "y_true" || has("label") || has("class") ||
          has("target") || has("categor") || has("truth"));
}

/// True for headings such as "id", "Sample ID" or "image_index", but not for "class_id".
bool is_id_heading(std::string_view cell) {
  constexpr std::string_view kWords[] = {"id", "index", "idx", "row", "sample", "file", "filename"};
  const std::string word = lower_case(cell);
  return !is_label_heading(cell) && word.find("pred") == word.npos &&
         (std::ranges::count(kWords, word.substr(word.find_last_of(" _-.") + 1)) > 0 ||
          cell.ends_with("Id") || cell.ends_with("ID"));
}

bool has_number(const Row& row) {
  return std::ranges::any_of(
      row.cells, [](const std::string& cell) { return parse_number(cell).has_value(); });
}

class ClassTable {
 public:
  ClassTable(std::string_view text, const Source& source, int64_t classes)
      : rows_(parse_table(text)), source_(source), classes_(classes) {
    if (rows_.empty()) bad_input("has no labels");
    keep_names_whole();
    if (match_files()) return;
    match_positions();
    follow_ids();
  }

  std::vector<Written> labels() const {
    const std::optional<size_t> one_hot = one_hot_start();
    const size_t column = one_hot ? 0 : label_column();
    const auto label = [&](size_t index) {
      const Row& row = rows_[index];
      return Written{
          one_hot ? std::to_string(*hot_cell(row, *one_hot)) : std::string(row.cell(column)),
          fmt::format("line {}", row.line)};
    };
    std::vector<Written> all;
    for (const std::vector<size_t>& indices : rows_of_sample_) {
      all.push_back(label(indices[0]));
      for (const size_t index : indices) {
        if (label(index).text == all.back().text) continue;
        bad_input("{} and {} give the image {} different labels", all.back().place,
                  label(index).place, quote(source_.samples.files()->names[all.size() - 1]));
      }
    }
    return all;
  }

 private:
  /// A list of names such as "tench, Tinca tinca" or "digit 3" has only one column.
  void keep_names_whole() {
    const auto is_name = [&](const Row& row) { return source_.names.find(row.text).has_value(); };
    if (!std::all_of(rows_.begin() + (rows_.size() > 1), rows_.end(), is_name)) return;
    for (Row& row : rows_) row.cells = {row.text};
  }

  /// Gives each image the rows that name it, if a column has such names.
  bool match_files() {
    const FileList* files = source_.samples.files();
    if (!files) return false;
    size_t width = 0;
    for (const Row& row : rows_) width = std::max(width, row.cells.size());
    // Names with endings are beyond doubt. Without, numbers may be ids, labels or an index.
    for (const bool has_endings : {true, false}) {
      for (size_t column = 0; column < std::min(width, kMostColumns); ++column) {
        std::vector<std::string> names;
        for (const Row& row : rows_) names.emplace_back(row.cell(column));
        if (has_endings != std::ranges::any_of(names, has_image_ending)) continue;
        if (!has_endings && (width == 1 || is_label_heading(names[0]))) continue;
        auto matches = match_names(*files, names);
        const auto missing = std::ranges::count(matches, std::vector<size_t>());
        if (missing > 0 && !has_endings && missing * 2 > files->count()) continue;
        if (missing > 0) refuse_unlabelled(matches, missing);
        rows_of_sample_ = std::move(matches);
        for (const auto& indices : rows_of_sample_) body_.push_back(indices[0]);
        std::sort(body_.begin(), body_.end());
        name_column_ = column;
        first_row_ = has_endings ? std::ranges::find_if(names, has_image_ending) - names.begin()
                                 : std::min<size_t>(body_[0], 1);
        return true;
      }
    }
    return false;
  }

  [[noreturn]] void refuse_unlabelled(const std::vector<std::vector<size_t>>& matches,
                                      int64_t missing) const {
    const auto first = std::ranges::find(matches, std::vector<size_t>()) - matches.begin();
    bad_input("has no label for {} of the {} images, such as {}", missing, matches.size(),
              quote(source_.samples.files()->names[first]));
  }

  /// Gives each sample the row at its position, after any title and header.
  void match_positions() {
    const auto wanted = static_cast<size_t>(source_.samples.rows());
    if (rows_.size() == 1 && wanted > 1 &&
        (rows_[0].cells.size() == wanted || has_number(rows_[0]))) {
      const Row line = rows_[0];
      rows_.clear();
      for (const std::string& cell : line.cells) rows_.push_back({line.line, cell, {cell}});
    }
    while (first_row_ + 1 < rows_.size() &&
           is_heading(first_row_, rows_.size() - first_row_ - 1 == wanted))
      ++first_row_;
    require_one_each(static_cast<int64_t>(rows_.size() - first_row_), "label", source_.samples);
    for (size_t index = first_row_; index < rows_.size(); ++index) {
      body_.push_back(index);
      rows_of_sample_.push_back({index});
    }
  }

  std::vector<std::string> cells_of(size_t column) const {
    std::vector<std::string> cells;
    for (const size_t row : body_) cells.emplace_back(rows_[row].cell(column));
    return cells;
  }

  /// As pandas heads its index.
  bool is_unnamed(size_t column) const {
    return first_row_ > 0 && ((column == 0 && heading(column).empty()) ||
                              lower_case(heading(column)).starts_with("unnamed"));
  }

  /// The column that says which sample a row is for, other than those of `taken`. One that is
  /// headed so beats one that counts the samples, which beats any other of ids.
  std::optional<size_t> id_column(const std::function<bool(size_t)>& taken) const {
    std::optional<size_t> best;
    int best_rank = 0;
    for (size_t column = 0; column < std::min(width(), kMostColumns); ++column) {
      if (taken(column)) continue;
      const std::vector<std::string> cells = cells_of(column);
      const bool counts = order_by_ids(cells).has_value();
      const bool is_named = is_id_heading(heading(column));
      // Ids that repeat are those of something else, such as a patient.
      const bool are_distinct = std::set(cells.begin(), cells.end()).size() == cells.size();
      const bool may_count =
          column == 0 || is_unnamed(column) || (first_row_ == 0 && std::ssize(body_) > classes_);
      const bool has_ids = is_unnamed(column) || all_cells(column, has_image_ending) ||
                           (column == 0 && all_cells(column, parse_whole));
      const int rank = is_named && counts                                                  ? 4
                       : counts && may_count                                               ? 3
                       : is_named && (are_distinct || lower_case(heading(column)) == "id") ? 2
                       : has_ids && are_distinct                                           ? 1
                                                                                           : 0;
      if (rank > best_rank) best = column, best_rank = rank;
    }
    return best;
  }

  /// Puts the rows in the order of their ids, if they have any.
  void follow_ids() {
    const std::optional<size_t> one_hot = one_hot_start();
    const size_t labels = one_hot ? *one_hot : label_column();
    const std::optional<size_t> column = id_column([&](size_t other) {
      return one_hot ? other >= labels : other == labels || is_label_heading(heading(other));
    });
    if (source_.samples.files()) note_order(source_.samples.files()->names, source_.note);
    if (!column) return;
    const std::vector<std::string> ids = cells_of(*column);
    if (const auto order = order_by_ids(ids)) {
      for (size_t sample = 0; sample < ids.size(); ++sample)
        rows_of_sample_[sample] = {body_[(*order)[sample]]};
      if (!std::ranges::is_sorted(*order))
        source_.note(fmt::format("ordering the labels by the ids in column {}", *column + 1));
      return;
    }
    // A split of a data frame keeps the index of the whole, in the order of its samples.
    if (are_ascending(ids) || (is_unnamed(*column) && !is_grouped_by(labels))) return;
    bad_input(
        "the ids in column {} are out of order and do not count the samples, so it is not clear "
        "which sample a row is for; number them from 0 to {}, or remove the column if the rows are "
        "in the samples' order",
        *column + 1, ids.size() - 1);
  }

  /// Whether equal cells follow each other, as after sorting by that column.
  bool is_grouped_by(size_t column) const {
    std::vector<std::string> runs = cells_of(column);
    runs.erase(std::unique(runs.begin(), runs.end()), runs.end());
    return runs.size() < body_.size() && std::set(runs.begin(), runs.end()).size() == runs.size();
  }

  /// `is_spare` says that the rows after this one are just enough.
  bool is_heading(size_t index, bool is_spare) const {
    const Row& row = rows_[index];
    const Row& usual = rows_[(index + rows_.size()) / 2];
    const bool is_surplus = std::cmp_greater(rows_.size() - index, source_.samples.rows());
    if (has_number(usual) && !has_number(row) && !source_.names.find(row.text)) return true;
    if (!is_surplus) return false;
    if (row.cells.size() != usual.cells.size() || row.cells[0].empty()) return true;
    // A word that is no label further down; or 0, 1, 2..., as pandas calls unnamed columns.
    const bool is_word = !has_number(row);
    const auto repeats = [&](const Row& other) { return other.text == row.text; };
    if (is_word && is_label_heading(row.cells.back())) return true;
    if (!is_spare || source_.names.find(row.cells.back())) return false;
    if (is_word && std::any_of(rows_.begin() + std::ptrdiff_t(index) + 1, rows_.end(), repeats))
      return false;
    for (size_t column = 0; column < row.cells.size() && !is_word; ++column) {
      if (row.cells[column] != std::to_string(column)) return false;
    }
    source_.note(fmt::format("taking line {} of the labels as a header", row.line));
    return true;
  }

  template <class Predicate>
  bool all_cells(size_t column, const Predicate& holds) const {
    return std::ranges::all_of(body_,
                               [&](size_t row) { return bool(holds(rows_[row].cell(column))); });
  }

  /// Whether more than half of a column's cells are so. The others get a message of their own.
  template <class Predicate>
  bool most_cells(size_t column, const Predicate& holds) const {
    const auto holds_in = [&](size_t row) { return bool(holds(rows_[row].cell(column))); };
    return std::ranges::count_if(body_, holds_in) * 2 > std::ssize(body_);
  }

  size_t width() const {
    size_t most = 0;
    for (const size_t row : body_) most = std::max(most, rows_[row].cells.size());
    return most;
  }

  std::optional<int64_t> hot_cell(const Row& row, size_t start) const {
    std::vector<double> numbers;
    for (int64_t i = 0; i < classes_; ++i) {
      const std::string cell = lower_case(row.cell(start + i));
      numbers.push_back(cell == "true" ? 1 : cell == "false" ? 0 : parse_number(cell).value_or(-1));
    }
    return one_hot_index(numbers);
  }

  std::optional<size_t> one_hot_start() const {
    const size_t end = width() - (name_column_ == width() - 1 ? 1 : 0);
    if (classes_ < 2 || std::cmp_less(end, classes_)) return std::nullopt;
    const size_t start = end - classes_;
    for (const std::vector<size_t>& indices : rows_of_sample_) {
      for (const size_t index : indices) {
        if (!hot_cell(rows_[index], start)) return std::nullopt;
      }
    }
    return start;
  }

  std::string_view heading(size_t column) const {
    return first_row_ == 0 ? "" : rows_[first_row_ - 1].cell(column);
  }

  bool is_headed_as_index(size_t column) const {
    const std::string word = lower_case(heading(column));
    return column == 0 && first_row_ > 0 && (word == "id" || word == "index" || word.empty());
  }

  bool is_index(size_t column) const {
    if (is_unnamed(column) || is_id_heading(heading(column))) return true;
    const std::optional<std::vector<size_t>> order = order_by_ids(cells_of(column));
    // More different numbers than there are classes cannot be labels.
    return order &&
           (std::ssize(body_) > classes_ || (column == 0 && std::ranges::is_sorted(*order)));
  }

  size_t label_column() const {
    std::vector<size_t> columns;
    for (size_t column = 0; column < std::min(width(), kMostColumns); ++column) {
      const auto is_blank = [](std::string_view cell) { return cell.empty(); };
      if (column != name_column_ && !is_headed_as_index(column) && !all_cells(column, is_blank) &&
          !all_cells(column, has_image_ending))
        columns.push_back(column);
    }
    if (columns.empty()) bad_input("has file names or an index, but no column of labels");
    // Each of these narrows the choice, unless it would leave none.
    const auto prefer = [&](const auto& suits) {
      if (std::ranges::any_of(columns, suits)) std::erase_if(columns, std::not_fn(suits));
    };
    const auto is_name = [&](std::string_view cell) { return source_.names.find(cell); };
    prefer([&](size_t column) { return is_label_heading(heading(column)); });
    prefer([&](size_t column) { return !is_index(column); });
    prefer([&](size_t column) {
      return !most_cells(column, parse_whole) && most_cells(column, is_name);
    });
    if (!most_cells(columns[0], is_name) || most_cells(columns[0], parse_whole))
      prefer([&](size_t column) { return most_cells(column, parse_whole); });
    const auto agrees = [&](size_t row) {
      const std::string_view a = rows_[row].cell(columns[0]), b = rows_[row].cell(columns[1]);
      return a == b || (is_name(a) && is_name(a) == is_name(b));
    };
    if (columns.size() == 1 || (columns.size() == 2 && std::ranges::all_of(body_, agrees)))
      return columns[0];
    bad_input(
        "the labels could be in column {} or {}, which line {} has as {} and {}, and the rows are "
        "not one-hot for {} classes; head only the right column 'label'",
        columns[0] + 1, columns[1] + 1, rows_[body_[0]].line,
        quote(rows_[body_[0]].cell(columns[0])), quote(rows_[body_[0]].cell(columns[1])), classes_);
  }

  std::vector<Row> rows_;
  const Source& source_;
  int64_t classes_;
  size_t first_row_ = 0;  ///< After the header.
  std::optional<size_t> name_column_;
  /// Indices into rows_: those for each row of the data, and the first of each in ascending order.
  std::vector<std::vector<size_t>> rows_of_sample_;
  std::vector<size_t> body_;
};

}  // namespace

std::optional<int64_t> one_hot_index(std::span<const double> numbers) {
  const auto [least, most] = std::ranges::minmax_element(numbers);
  const double sum = std::accumulate(numbers.begin(), numbers.end(), 0.0);
  if (*least >= 0 && *most > 0.5 && std::abs(sum - 1) < 0.02) return most - numbers.begin();
  return std::nullopt;
}

std::vector<Written> parse_class_table(std::string_view text, const Source& source,
                                       int64_t classes) {
  if (text.starts_with('{') || text.starts_with('['))
    bad_input("is JSON or a Python list; save classes as CSV, or one on each line");
  return ClassTable(text, source, classes).labels();
}

}  // namespace tg::labels
