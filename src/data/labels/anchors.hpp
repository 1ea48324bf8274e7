#pragma once

#include <string>
#include <vector>

namespace tg::labels {

/// The numbers of an --anchors file, in their order, whatever rows they are in.
struct Anchors {
  std::vector<float> numbers;
  /// Whether a heading puts y before x, as TensorFlow has it.
  bool has_y_first = false;
};

Anchors read_anchors(const std::string& path);

}  // namespace tg::labels
