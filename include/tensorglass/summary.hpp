#pragma once

#include "tensorglass/inference.hpp"

#pragma GCC visibility push(default)

// Results as typed values. Later releases add fields at the end of each struct.
namespace tensorglass {

/// One operator of the model as the target runs it.
struct Layer {
  /// The application converts between the model's floats and a board's integers.
  enum class Place : uint8_t { Npu, Cpu, Application };

  std::string name;
  std::vector<std::string> folded;  ///< Further layers of the source that became part of this one.
  std::string op;
  Place place = Place::Cpu;
  std::string reason;                 ///< Why the layer is not on the NPU.
  std::vector<std::string> rewrites;  ///< How the layer was made to fit the target.
};

/// What a model with NPU calls needs on the board, in bytes.
struct Memory {
  int64_t sram_bytes = 0;   ///< All that the firmware reserves in SRAM.
  int64_t arena_bytes = 0;  ///< The planned tensors alone.
  int64_t constant_bytes = 0;
  int64_t command_bytes = 0;
  std::optional<int64_t> flash_bytes;  ///< The size of the board's file, once that is made.
};

/// How close one output stays to that of the source model.
struct OutputAccuracy {
  std::string name;
  double sqnr_db = 0;
};

/// What is known of one model on one target.
struct Summary {
  std::string target;
  Signature signature;
  std::vector<Layer> layers;
  int64_t npu_calls = 0;
  std::optional<Memory> memory;
  /// The simulated cycles of one inference, if the model has just been compiled for an NPU.
  std::optional<double> cycles;
  /// The list is empty if the model's results are unchanged, or could not be measured.
  std::vector<OutputAccuracy> accuracy;
  std::vector<std::string> warnings;
};

struct TargetInfo {
  std::string name;
  std::string description;
  /// Tensorglass compiles for its NPU. That is false for a CPU and for a vendor profile.
  bool has_npu = false;
};

std::vector<TargetInfo> built_in_targets();

/// `target` is a built-in name or a TOML file.
TargetInfo target_info(const std::string& target);

}  // namespace tensorglass

#pragma GCC visibility pop
