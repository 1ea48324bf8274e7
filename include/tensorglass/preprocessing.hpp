#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#pragma GCC visibility push(default)

namespace tensorglass {

/// How pixels become a model's input; docs/reference/samples.md has the details.
struct Preprocessing {
  enum class Resize {
    Stretch,    ///< Scale to the input's size, ignoring the aspect ratio.
    Crop,       ///< Scale to cover the input, and keep the centre.
    Letterbox,  ///< Scale to fit into the input, and pad around it.
  };

  Resize resize = Resize::Stretch;
  /// If this is set, Crop scales the shorter side to so many pixels.
  std::optional<int64_t> shorter_side;
  /// The pixel value with which Letterbox pads the image.
  uint8_t pad = 114;
  /// The model takes blue first.
  bool bgr = false;
  /// The model was trained on (pixel - mean) / deviation, with pixels from 0 to 255. Each has one
  /// number, or one for each of the model's channels, or none if it is not stated.
  std::vector<double> mean;
  std::vector<double> deviation;

  bool normalises() const { return !mean.empty() || !deviation.empty(); }
  bool operator==(const Preprocessing&) const = default;
};

}  // namespace tensorglass

#pragma GCC visibility pop
