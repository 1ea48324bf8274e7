#pragma once

#include "profile/profile.hpp"

namespace tg::profile {

/// Bytes that a program uses for one purpose. Only the instructions' addresses tell of them.
struct Buffer {
  std::string name;
  std::string_view kind;  ///< "input", "output", "feature_map", "constant" or "staged".
  ByteRange range;
  /// The buffer's type, layout and strides, as seen by the last instruction that added a part.
  /// Weights and tables have none.
  std::optional<FeatureMap> map;
  int layer = 0;      ///< The layer that writes it, or else first reads it.
  int64_t first = 0;  ///< Its lifetime runs from instruction `first` to instruction `last`.
  int64_t last = 0;
  double start = 0;
  double end = 0;
  ByteRange banks;  ///< The local memory that it is read into, or written from.
  timing::Traffic traffic;
  /// The shape of what it holds at a time, so a rolling buffer has fewer rows than its tensor.
  Shape shape;
  std::optional<ValueId> value;  ///< The value is set if the CPU touches the buffer too.
  std::vector<int> writers;      ///< The writers and readers are layers.
  std::vector<int> readers;

  /// Gives the largest power of two, up to `most`, that divides the buffer's address and strides.
  int64_t alignment(int64_t most) const;
  /// Gives the share of the buffer that holds no element.
  double padding() const;
  std::string_view layout() const;
};

/// Finds the buffers of the NPU's programs, call by call.
std::vector<Buffer> find_buffers(const Profile& profile);

/// Finds the buffers too, but gives each tensor that the CPU or the application touches once,
/// whole, and for as long as anything needs it. Its kind is "input", "output" or "shared".
std::vector<Buffer> find_tensors(const Profile& profile);

/// Gives "local", or the target's name for the memory.
std::string memory_name(const Profile& profile, int region);

/// The first and last bank of a range of local memory.
std::pair<int64_t, int64_t> bank_span(const Profile& profile, const ByteRange& range);

}  // namespace tg::profile
