#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace tg::kernels {

/// Float weights that were quantised to 4 bits: each is (nibble + least) * scale, exactly, with a
/// `least` and a `scale` for each group of neighbours. Formats spell INT4 in many ways, which all
/// import as such floats.
struct Nibbles {
  /// Gives nothing unless each row of `depth` weights has that form, in groups of 16 to 128.
  static std::optional<Nibbles> of(std::span<const float> weights, int64_t depth);

  int64_t group_size;
  std::vector<uint8_t> values;  ///< There is one value for each weight.
  std::vector<float> least;     ///< Both lists are [row][group]. A row's last group may be short.
  std::vector<float> scales;
};

}  // namespace tg::kernels
