#include "data/labels/classes.hpp"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "data/labels/class_table.hpp"
#include "data/labels/table.hpp"

namespace tg::labels {
namespace {

std::vector<Written> from_folders(const Source& source) {
  const FileList* files = source.samples.files();
  std::error_code error;
  if (!files || !std::filesystem::equivalent(files->folder, source.path, error))
    bad_input("is a folder, which gives classes only if it is the samples' own folder of images");
  std::vector<Written> labels;
  for (const std::string& name : files->names) {
    const size_t slash = name.find('/');
    if (slash == name.npos) bad_input("the image {} is in no class folder", quote(name));
    labels.push_back({name.substr(0, slash), "the folder of " + quote(name)});
  }
  return labels;
}

std::vector<Written> from_array(const std::vector<NamedArray>& arrays, const Source& source,
                                int64_t classes) {
  const ArrayView array = label_array(arrays);
  Shape shape = array.type.shape;
  std::erase(shape, 1);
  const int64_t rows = source.samples.rows();
  const bool is_one_hot = shape == Shape{rows, classes} || (rows == 1 && shape == Shape{classes});
  if (!is_one_hot && shape.size() > 1) {
    bad_input("has shape {}, but labels for the data have shape [{}], or [{}, {}] if one-hot",
              list_text(array.type.shape), rows, rows, classes);
  }
  if (!is_one_hot) require_one_each(array.type.elements(), "label", source.samples);
  if (source.samples.files()) note_order(source.samples.files()->names, source.note);
  const std::vector<double> numbers = array.copy().doubles();
  std::vector<Written> labels;
  for (int64_t row = 0; row < rows; ++row) {
    std::optional<double> number = numbers[row];
    if (is_one_hot) number = one_hot_index(std::span(numbers).subspan(row * classes, classes));
    if (!number) bad_input("index {}: the row is not one-hot; each sample needs one class", row);
    labels.push_back({fmt::format("{}", *number), fmt::format("index {}", row)});
  }
  return labels;
}

/// Names stand for the classes in sorted order, as training frameworks take folders.
std::vector<int64_t> by_sorted_names(const std::vector<Written>& labels, const Source& source,
                                     int64_t classes) {
  std::set<std::string> distinct;
  for (const Written& label : labels) distinct.insert(label.text);
  const std::vector<std::string> names(distinct.begin(), distinct.end());
  if (std::ssize(names) != classes) {
    bad_input(
        "has {}, such as {}, and the model has {} classes; give --classes FILE with all their "
        "names, "
        "in the order of the model's scores",
        count_text(std::ssize(names), "class name"), quote(names[0]), classes);
  }
  source.note(
      fmt::format("taking the classes in sorted order, from {} to {} (--classes sets another)",
                  quote(names.front()), quote(names.back())));
  std::vector<int64_t> numbers;
  for (const Written& label : labels)
    numbers.push_back(std::ranges::lower_bound(names, label.text) - names.begin());
  return numbers;
}

std::vector<int64_t> by_numbers(const std::vector<Written>& labels, int64_t classes) {
  std::vector<int64_t> numbers;
  for (const Written& label : labels) {
    const std::optional<int64_t> number = parse_whole(label.text);
    if (!number) bad_input("{}: {} is no class number", label.place, quote(label.text));
    numbers.push_back(*number);
  }
  const auto [least, most] = std::ranges::minmax(numbers);
  if (least >= 0 && most < classes) return numbers;
  const int64_t wrong = least < 0 ? least : most;
  bad_input("{}: there is no class {}, as the model's go from 0 to {}{}",
            labels[std::ranges::find(numbers, wrong) - numbers.begin()].place, wrong, classes - 1,
            least >= 1 && most == classes ? ". The labels seem to count from 1: subtract 1" : "");
}

std::vector<int64_t> resolve(const std::vector<Written>& labels, const Source& source,
                             int64_t classes) {
  int64_t numeric = 0;
  std::vector<int64_t> named;
  const Written* unknown = nullptr;
  for (const Written& label : labels) {
    if (label.text.empty()) bad_input("{}: the label is missing", label.place);
    numeric += parse_number(label.text).has_value();
    const std::optional<int64_t> number = source.names.find(label.text);
    if (number) named.push_back(*number);
    if (!number && !unknown) unknown = &label;
  }
  // Class names may themselves be numbers.
  if (!unknown) return named;
  if (numeric * 2 > std::ssize(labels)) return by_numbers(labels, classes);
  if (source.names.empty()) return by_sorted_names(labels, source, classes);
  bad_input("{}: {} is not among the names of --classes", unknown->place, quote(unknown->text));
}

}  // namespace

std::vector<int64_t> read_classes(const Source& source, int64_t classes) {
  source.names.require_count(classes);
  const bool is_file = !source.is_lent() && !is_folder(source.path);
  const Bytes contents = is_file ? read_file(source.path) : Bytes();
  const auto lent =
      source.is_lent() ? read_arrays(source.path, source.lent) : std::vector<NamedArray>();
  const std::vector<int64_t> by_row = in_context(
      [&] { return printable(source.path); },
      [&] {
        const std::vector<Written> labels =
            source.is_lent()     ? from_array(lent, source, classes)
            : !is_file           ? from_folders(source)
            : is_numpy(contents) ? from_array(parse_arrays(contents), source, classes)
                                 : parse_class_table(decode_text(contents), source, classes);
        return resolve(labels, source, classes);
      });
  std::vector<int64_t> labels;
  for (int64_t i = 0; i < source.samples.count(); ++i)
    labels.push_back(by_row[source.samples.row(i)]);
  return labels;
}

}  // namespace tg::labels
