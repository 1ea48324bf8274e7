#pragma once

#include <array>

#include "npu/program/program.hpp"
#include "target/target.hpp"

// How accesses become transactions on the NPU's ports, and what those occupy.
namespace tg::timing {

/// One for each of the constants, the arena and the fast scratch, unless they share.
inline constexpr int kMaxMemories = 4;

/// Counts are means over the alignments that strides produce, so they need not be whole.
struct Traffic {
  double bytes = 0;  ///< The bytes that were asked for.
  double beats = 0;
  double transactions = 0;
  double cycles = 0;  ///< The cycles that they take with the memory and the port to themselves.

  void add(const Traffic& other, double times = 1) {
    bytes += other.bytes * times;
    beats += other.beats * times;
    transactions += other.transactions * times;
    cycles += other.cycles * times;
  }
};

/// The cycles for which work occupies each thing that units share: the memories, then the ports'
/// read channels, then their write channels.
using Load = std::array<double, kMaxMemories + 2 * kPorts>;

enum class Direction : uint8_t { Read, Write };

struct Access {
  static constexpr int kLocal = -1;

  int memory = kLocal;  ///< An index into MemorySystem::memories(). Local memory costs nothing.
  Direction direction = Direction::Read;
  Traffic traffic;
  double memory_cycles = 0;
  double channel_cycles = 0;
  double latency = 0;       ///< With the mean wait for a memory that pauses.
  double buffer_fills = 0;  ///< How often it fills the read buffer of its stream, if there is one.
  /// In a banked memory, the banks that its bytes are taken to be spread evenly over.
  int first_bank = 0;
  int banks = 0;

  /// As if it were made `times` times.
  Access times(double times) const;
  /// Adds one that goes to the same memory.
  void add(const Access& other);
  /// Each filling of a read buffer is a round trip, so its stream can be no faster than this.
  double buffer_cycles() const { return buffer_fills * latency; }
};

class MemorySystem {
 public:
  /// `target` has an NPU.
  explicit MemorySystem(const Target& target);

  /// The memories that hold a region, each once.
  const std::vector<Memory>& memories() const { return memories_; }
  /// Access::kLocal for local memory.
  int memory_of(int region) const;
  /// What a long, aligned run of bytes gets from a memory.
  double peak_bytes_per_cycle(int memory, Direction direction) const;

  Access access(const ByteRange& range, Direction direction) const;
  /// What a transfer reads, or writes.
  Access access(const Transfer& transfer, Direction direction) const;
  /// All elements of `box`.
  Access access(const FeatureMap& box, Direction direction) const;
  /// `access`, when it goes through a read buffer of that size. 0 stands for none.
  Access through(Access access, int64_t buffer_bytes) const;
  /// What `cycles` of work on a stream become, if the memory's pauses let its buffer run dry.
  double with_pauses(const Access& access, double cycles) const;
  void add_load(const Access& access, double times, Load& load) const;
  /// The banks of the one memory that may have any.
  int banks() const { return static_cast<int>(memories_[0].banks); }

 private:
  /// Equal runs of adjacent bytes, the first at `start` and the others a multiple of `step` away.
  struct Runs {
    double count = 1;
    int64_t length = 0;
    int64_t start = 0;
    int64_t step = 0;
    int64_t reach = length;  ///< From `start` to the end of the last.
  };
  Access access(int memory, const Runs& runs, Direction direction) const;

  std::vector<Memory> memories_;
  std::array<int, kMaxMemories> by_region_{};
  bool writes_by_bricks_;
  double port_lanes_;
};

}  // namespace tg::timing
