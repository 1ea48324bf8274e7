#pragma once

#include "runtime/npu_call.hpp"

namespace tg {

struct SimulationOptions {
  Checks checks = Checks::Strict;
  std::optional<uint64_t> shuffle_seed;  ///< Run in random legal orders.
  /// If set, kernels run in stream order, and it sees the dense result of each, as it is stored.
  std::function<void(const Program&, const Instruction&, ByteSpan)> watch;
};

/// An executor for callers that want results and no times. Its NPU calls go through the driver to a
/// simulated device of its own, as a session's do. `pool` must outlive it.
cpu::Executor make_executor(Package package, ThreadPool& pool,
                            const SimulationOptions& options = {});

}  // namespace tg
