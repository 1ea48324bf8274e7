#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "target/target.hpp"

// An NPU that a target file describes in full. targets/hybrid.toml explains each field.
namespace tg::described {

struct SystolicArray {
  int64_t rows = 0;
  int64_t columns = 0;
  std::vector<Dataflow> dataflows;
  bool has_im2col = false;
  bool has_line_buffers = false;
  bool overlaps_folds = false;  ///< The next fold is loaded while this one runs and drains.
  TypeRates rates;
};

struct VectorUnit {
  int64_t width_bytes = 0;
  TypeRates rates;
};

/// Each core has these, and uses half of each while the other half is filled or drained.
struct CoreBuffers {
  int64_t input_bytes = 0;
  int64_t weight_bytes = 0;
  int64_t accumulator_bytes = 0;
};

struct Engines {
  std::optional<SystolicArray> array;
  std::optional<VectorUnit> vector;
  double scalar_operations_per_cycle = 0;
  double function_operations = 0;  ///< The operations that an exponential or a like function takes.
  CoreBuffers buffers;
  int64_t channel_granule = 1;
  bool prefers_nhcwb16 = false;
  double reorder_bytes_per_cycle = 0;   ///< The most at which the other layout is read or written.
  double per_channel_scale_cycles = 0;  ///< For each result, where its channels' scales differ.
  double launch_cycles = 0;
  double engine_switch_cycles = 0;
  double barrier_cycles = 0;

  /// Whether the array or the vector unit has the type. The scalar unit has all.
  bool accelerates(NumberType type) const;
  /// The MACs a cycle of one core's faster engine.
  double peak_macs(NumberType type) const;
};

/// The engines of a described NPU.
inline const Engines& engines_of(const Npu& npu) {
  return std::any_cast<const Engines&>(npu.description);
}

/// Fills in the NPU and the memories from their tables.
void read_npu(Section& npu, Section memories, Target& target);

}  // namespace tg::described
