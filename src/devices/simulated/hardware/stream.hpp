#pragma once

#include "devices/simulated/hardware/bus.hpp"
#include "devices/simulated/hardware/monitor.hpp"
#include "npu/sim/simulator.hpp"

namespace tg::sim {

/// Other masters' traffic is taken in steps of so many parts of the bus, and leaves at least one.
inline constexpr int kBusParts = 20;

/// What one run of a stream takes.
struct StreamCost {
  double cycles = 0;
  double macs = 0;  ///< A wider one counts as the 8-bit ones that could be done in its time.
  double joules_of_bytes = 0;  ///< At the memories' prices.
  double bytes = 0;
  /// The shares of the cycles that are spent waiting for reads, and for writes.
  double load_share = 0;
  double store_share = 0;
  EventCounts events{};
};

/// A command stream as the device has read it: for an Ethos-U the commands of a payload. Decoding
/// and timing cost far more than a run, so it is kept while the bytes stay the same.
class Stream {
 public:
  /// Throws if the commands do not decode. `target` and `pool` must outlive it.
  Stream(ByteSpan commands, const Target& target, ThreadPool& pool, bool is_timed);

  bool is(ByteSpan commands) const { return as_text(commands) == as_text(commands_); }
  /// How much of a region it touches, and how.
  int64_t reach(int region) const { return sizes_[region]; }
  Bus::Access access(int region) const { return access_[region]; }

  /// When the NPU gets so many of the kBusParts. It allocates when first asked for each.
  const StreamCost& cost(int bus_parts);

  /// How many instructions, from the first on, have ended after this share of the run.
  size_t finished(double progress) const;
  /// Where in the queue the instruction after the first `count` starts.
  int64_t offset_after(size_t count) const;

  Simulator& simulator() { return *simulator_; }

 private:
  Bytes commands_;
  const Target& target_;
  RegionSizes sizes_{};
  std::array<Bus::Access, region::kLocal + 1> access_{};
  std::optional<Simulator> simulator_;
  std::array<std::optional<StreamCost>, kBusParts + 1> costs_;
  std::vector<double> ends_;  ///< By instruction: the share of the run until all up to it end.
};

}  // namespace tg::sim
