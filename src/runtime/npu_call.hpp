#pragma once

#include "cpu/executor.hpp"
#include "program/program.hpp"
#include "runtime/package.hpp"

namespace tg {

/// Whether a program must also pass sim::check_strictly(). Without that, it is only kept within its
/// memory.
enum class Checks : uint8_t { Strict, BoundsOnly };

/// The verified program of each NpuCall node, in their order, with its layers' names if the file
/// has them. Errors name the node.
std::vector<Program> decode_calls(const Package& package, Checks checks = Checks::Strict);

/// Makes `program` the stream of the NpuCall node `call`.
void encode_call(Graph& graph, Node& call, const Program& program, const Target& target);

/// The sizes of the regions that a call binds: its inputs after the stream, then its outputs, as
/// TFLite Micro passes them to the driver.
RegionSizes region_sizes(const Graph& graph, const Node& call);

struct SimulationOptions {
  Checks checks = Checks::Strict;
  std::optional<uint64_t> shuffle_seed;  ///< Run in random legal orders.
};

/// An executor that runs the package's NpuCall nodes on the simulator. `pool` must outlive it.
cpu::Executor make_executor(Package package, ThreadPool& pool,
                            const SimulationOptions& options = {});

}  // namespace tg
