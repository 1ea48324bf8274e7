#pragma once

#include <map>

#include "compiler/deployment.hpp"
#include "npu/program/feature_map.hpp"

// Where the probe stops a model, and what the simulator has in memory there.
namespace tg::probe {

/// A place in an NPU call at which its kernels go on to another layer, or the call's end.
struct Checkpoint {
  /// The layer that has just run, or "A to B" for several.
  std::string layer;
  /// Both count from the call's start. The bytes are those of its commands, without the stop.
  int64_t instructions = 0;
  int64_t command_bytes = 0;
  /// What the layer has written, all in one region. It is empty if that cannot be checked.
  std::vector<FeatureMap> results;
  uint32_t checksum = 0;
};

struct Checkpoints {
  /// By the index of each NPU call among the board's nodes.
  std::map<size_t, std::vector<Checkpoint>> calls;
  /// The checksums of the integer values that the board's nodes give.
  std::map<ValueId, uint32_t> values;
};

/// Simulates the first inference after a reset.
Checkpoints find_checkpoints(const Graph& board, const Target& target,
                             const std::vector<Tensor>& inputs);

}  // namespace tg::probe
