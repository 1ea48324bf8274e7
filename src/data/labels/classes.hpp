#pragma once

#include "data/labels/source.hpp"

namespace tg::labels {

/// Each sample's class, from 0 to `classes` - 1: from class folders, a NumPy file or a table.
std::vector<int64_t> read_classes(const Source& source, int64_t classes);

}  // namespace tg::labels
