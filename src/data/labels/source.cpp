#include "data/labels/source.hpp"

#include <algorithm>
#include <cmath>

#include <filesystem>
#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "data/labels/row_order.hpp"
#include "data/samples/npy.hpp"

namespace tg::labels {

bool is_numpy(ByteSpan contents) {
  const std::string_view text = as_text(contents);
  return is_npy(contents) || (text.starts_with("PK") && text.find(".npy") != text.npos);
}

ArrayView label_array(const std::vector<NamedArray>& arrays) {
  for (const char* name : {"labels", "label", "masks", "y"}) {
    if (const ArrayView* found = find_array(arrays, name, 1)) return *found;
  }
  bad_input("has {}, but none that is called 'labels'", count_text(std::ssize(arrays), "array"));
}

void require_one_each(int64_t found, std::string_view noun, const Samples& samples) {
  if (found == samples.rows()) return;
  bad_input("has {}, but the data has {}", count_text(found, noun),
            count_text(samples.rows(), samples.are_last_steps() ? "sequence" : "sample"));
}

std::vector<std::optional<std::string>> pair_files(const FileList& files, const Samples& samples,
                                                   const Note& note) {
  std::vector<std::optional<std::string>> paths(samples.rows());
  if (!samples.files()) {
    require_one_each(files.count(), "label file", samples);
    std::vector<std::string> stems;
    for (const std::string& name : files.names) stems.push_back(std::filesystem::path(name).stem());
    const std::optional<std::vector<size_t>> order = order_by_ids(stems);
    if (!order) note_order(files.names, note);
    for (int64_t row = 0; row < files.count(); ++row)
      paths[row] = files.path(order ? static_cast<int64_t>((*order)[row]) : row);
    return paths;
  }
  const auto matches = match_names(*samples.files(), files.names);
  for (int64_t row = 0; row < samples.rows(); ++row) {
    if (matches[row].size() > 1) {
      bad_input("both {} and {} could be for the image {}", quote(files.names[matches[row][0]]),
                quote(files.names[matches[row][1]]), quote(samples.files()->names[row]));
    }
    if (!matches[row].empty()) paths[row] = files.path(static_cast<int64_t>(matches[row][0]));
  }
  return paths;
}

void note_order(const std::vector<std::string>& names, const Note& note) {
  constexpr std::string_view kDigits = "0123456789";
  const auto digits = [&](const std::string& name, size_t start) {
    return std::min(name.find_first_not_of(kDigits, start), name.size()) - start;
  };
  if (names.size() < 2) return;
  std::string surprise;
  for (size_t i = 1; i < names.size() && surprise.empty(); ++i) {
    const std::string &before = names[i - 1], &after = names[i];
    size_t start = std::ranges::mismatch(before, after).in1 - before.begin();
    while (start > 0 && kDigits.find(before[start - 1]) != kDigits.npos) --start;
    if (digits(after, start) > 0 && digits(before, start) > digits(after, start))
      surprise = fmt::format(", in which {} comes before {}", quote(before), quote(after));
  }
  note("pairing labels and samples by position, with the files in the order of their names" +
       surprise);
}

void require_proportions(ImageSize labelled, ImageSize picture, const std::string& name) {
  const auto ratio = [](ImageSize size) {
    return std::log(static_cast<double>(size.width) / static_cast<double>(size.height));
  };
  // Labels at a lower resolution have their sides rounded.
  const double slack = 0.01 + 1 / static_cast<double>(std::min(labelled.height, labelled.width));
  if (std::abs(ratio(labelled) - ratio(picture)) <= slack) return;
  bad_input("is for {} x {} pixels, but the image {} has {} x {}{}", labelled.width,
            labelled.height, name, picture.width, picture.height,
            std::abs(ratio(labelled) + ratio(picture)) <= slack
                ? " when it is upright; was it labelled without its EXIF rotation?"
                : "");
}

}  // namespace tg::labels
