#pragma once

#include <random>

#include "npu/sim/datapath.hpp"

namespace tg::sim {

/// Computes what an NPU computes, bit for bit, from a decoded stream and the memory that it is
/// given.
class Simulator {
 public:
  /// Verifies `program` against the sizes of the regions that it will get. `pool` must outlive the
  /// simulator.
  Simulator(Program program, const Npu& npu, RegionSizes sizes, ThreadPool& pool);
  Simulator(const Simulator&) = delete;

  /// Runs each instruction to its end, in stream order. Local memory is the simulator's own, so
  /// that entry of `regions` is ignored.
  void run(const Regions& regions) { run(regions, 0, program_.instructions.size()); }

  /// Runs from instruction `first` to before `end`, where an earlier call left off.
  void run(const Regions& regions, size_t first, size_t end);

  const Program& program() const { return program_; }

  /// Runs parts of instructions in a random one of the orders that the hardware allows.
  void run_shuffled(const Regions& regions, std::mt19937_64& random);

 private:
  Regions with_local_memory(Regions regions, bool starts = true);

  Program program_;
  RegionSizes sizes_;
  Datapath datapath_;
  Bytes local_;
};

}  // namespace tg::sim
