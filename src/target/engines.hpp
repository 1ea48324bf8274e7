#pragma once

#include <array>
#include <optional>
#include <string_view>
#include <vector>

#include "base/dtype.hpp"
#include "target/engine_kinds.hpp"

// An NPU that a target file describes in full. docs/described-npus.md explains each field.
namespace tg {

inline constexpr std::string_view kNativeInstructionSet = "native";

/// What a kernel multiplies. Int4 is 8-bit inputs with 4-bit weights.
enum class NumberType : uint8_t { Int4, Int8, Int16, Float16, BFloat16, Float32 };
inline constexpr const char* kNumberTypeNames[] = {"int4",    "int8",     "int16",
                                                   "float16", "bfloat16", "float32"};

/// Int32, in which kernels keep sums, counts as Int16.
NumberType number_type(DType type);

/// The MACs that a cell or a lane does in a cycle; 0 for a type that the engine lacks.
struct TypeRates {
  std::array<double, std::size(kNumberTypeNames)> by_type{};

  double operator[](NumberType type) const { return by_type[static_cast<size_t>(type)]; }
};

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
  double function_operations = 0;  ///< That an exponential or its like takes.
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
  /// Of one core's faster engine.
  double peak_macs(NumberType type) const;
};

class Section;
struct Target;

/// Fills in the NPU and the memories from their tables.
void read_described_npu(Section& npu, Section memories, Target& target);

}  // namespace tg
