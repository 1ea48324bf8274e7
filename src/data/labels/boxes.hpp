#pragma once

#include "data/labels/source.hpp"

namespace tg::labels {

/// In shares of the width and the height of a model's input.
struct Box {
  float left = 0;
  float top = 0;
  float right = 0;
  float bottom = 0;

  static Box around(float x, float y, float width, float height) {
    return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
  }
};

struct Object {
  Box box;
  int64_t label = 0;
  /// Many objects in one box: finding them is neither right nor wrong.
  bool is_crowd = false;
};

/// Each sample's objects, from a COCO JSON file or a folder of YOLO text files. Boxes follow the
/// picture as it is padded or cropped, and those that are cropped away are dropped. `classes` is
/// how many the model has, if its outputs tell.
std::vector<std::vector<Object>> read_boxes(const Source& source, std::optional<int64_t> classes);

}  // namespace tg::labels
