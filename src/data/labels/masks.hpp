#pragma once

#include "data/labels/source.hpp"

namespace tg::labels {

/// A class for each pixel, in runs, which take a small part of the pixels' memory.
struct Mask {
  static constexpr int32_t kIgnored = -1;
  struct Run {
    int32_t label;
    int32_t length;
  };
  std::vector<Run> runs;

  void append(int32_t label) {
    if (runs.empty() || runs.back().label != label) runs.push_back({label, 0});
    ++runs.back().length;
  }
};

/// Each sample's mask on the `grid` of a model's output: from an array [N, H, W], or a folder of
/// PNG or .npy files. Masks follow the picture as it is padded or cropped. Padding and negative
/// numbers are ignored. So is 255 if it is no class, unless there are two classes and no mask has
/// a 1.
std::vector<Mask> read_masks(const Source& source, int64_t classes, ImageSize grid);

}  // namespace tg::labels
