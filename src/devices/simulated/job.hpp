#pragma once

#include <array>
#include <atomic>
#include <vector>

#include "base/bytes.hpp"
#include "base/simulated_time.hpp"
#include "npu/program/program.hpp"
#include "tensorglass/inference.hpp"
#include "tensorglass/sharing.hpp"

// What a client hands to the driver.
namespace tg::runtime {

using tensorglass::Claim;
using tensorglass::DeviceError;
using tensorglass::DriverOptions;
using tensorglass::Outcome;

/// A time that fades, so that it tells of the last few hundred milliseconds.
class RecentTime {
 public:
  /// For work from `start` to `end`, which is not before any time that was given earlier.
  void add(Nanoseconds start, Nanoseconds end) {
    share_ = share(end) + 1 - faded(end - start);
    at_ = end;
  }
  double share(Nanoseconds now) const { return share_ * faded(now - at_); }

 private:
  static double faded(Nanoseconds time) { return std::exp(-to_ms(time) / 250); }

  double share_ = 0;
  Nanoseconds at_ = 0;
};

/// One session, as the driver knows it. All but `claim` is the driver's.
struct Client {
  Claim claim;
  double credit = 0;  ///< What is left of its reserved share, in nanoseconds.
  Nanoseconds credited_at = 0;
  RecentTime use;
};

/// Where one inference in flight has its tensors in the NPU's SRAM.
struct Slot {
  int64_t offset = 0;
  int64_t bytes = 0;
  bool is_resident = false;  ///< No other slot's job has written there since its own last.
};

/// Memory of the client's that the NPU works on. The client's own copy changes only when a job has
/// succeeded, so it is what a retry starts from.
struct Block {
  std::span<uint8_t> home;
  bool is_in_sram = false;
  int64_t offset = 0;  ///< Within the slot, or within the driver's other memory.
  bool is_written = false;
};

/// One run of one command stream.
struct Job {
  struct Region {
    static constexpr int kNone = -1;
    int block = kNone;
    int64_t offset = 0;
  };

  Client* client = nullptr;
  Slot* slot = nullptr;
  uint64_t commands = 0;  ///< A bus address, as is `constants`.
  uint32_t command_bytes = 0;
  uint64_t constants = 0;
  uint64_t fast_constants = 0;  ///< It is 0 if there are none.
  double cycles = 0;            ///< The cycles that it should take.
  std::vector<Block> blocks;
  std::array<Region, region::kBindable> regions;  ///< But for the constants.
  Nanoseconds deadline = kNever;
  const std::atomic<bool>* cancelled = nullptr;

  struct Result {
    bool has_ended = false;
    Outcome outcome = Outcome::Done;
    int faults = 0;
    DeviceError error = DeviceError::None;  ///< The last.
    Nanoseconds submitted = 0;
    // From there to the end, in parts.
    Nanoseconds queue = 0;
    Nanoseconds dispatch = 0;
    Nanoseconds load = 0;
    Nanoseconds compute = 0;
    Nanoseconds store = 0;
    Nanoseconds recovery = 0;
  };
  Result result;
};

}  // namespace tg::runtime
