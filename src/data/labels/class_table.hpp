#pragma once

#include "data/labels/source.hpp"

namespace tg::labels {

/// A class as the user wrote it: a number or a name.
struct Written {
  std::string text;
  std::string place;  ///< Where it stands, such as "line 3", for messages.
};

/// The index of the 1 among numbers that are otherwise 0, or of the one that is larger than the
/// others together if they are smoothed.
std::optional<int64_t> one_hot_index(std::span<const double> numbers);

/// The label of each row of the data. Finds the table's header, its column of file names if the
/// samples are images, and its column of labels; where that is in doubt, it is bad input.
std::vector<Written> parse_class_table(std::string_view text, const Source& source,
                                       int64_t classes);

}  // namespace tg::labels
