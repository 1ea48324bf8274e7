#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/bytes.hpp"

// What a device reported of its inferences, whichever program wrote it. Each part keeps the number
// of its line, for messages.
namespace tg::observed {

inline constexpr int64_t kMaxLogBytes = 64 << 20;

template <class T>
struct Stated {
  T value{};
  int64_t line = 0;
};

/// A count of a performance monitor, by the event's name in the hardware's manual.
struct EventCount {
  std::string event;
  double value = 0;
  int64_t line = 0;
};

/// The cycles by which an NPU call gets longer if it stops after this stretch of instructions, and
/// not after the one before.
struct Stretch {
  int64_t end = 0;  ///< The call's instructions up to and with this stretch.
  double cycles = 0;
  int64_t line = 0;
};

struct TimedCall {
  std::vector<Stretch> stretches;
  /// The CPU's cycles around a run of the first stretch alone, or 0 if it had no clock.
  double cpu_cycles = 0;
  int64_t line = 0;
};

struct TimedLayer {
  std::string name;
  double cpu_cycles = 0;
};

/// One inference, or the mean of several.
struct Run {
  int64_t line = 0;
  double npu_cycles = 0;  ///< While the NPU was active.
  double cpu_cycles = 0;  ///< The whole inference on the CPU's clock, or 0 if it is not known.
  std::vector<EventCount> counts;
  std::vector<TimedCall> calls;
  std::vector<TimedLayer> cpu_layers;
  std::optional<uint32_t> fingerprint;  ///< See probe::fingerprint().
  std::optional<Stated<int64_t>> npu_macs;
  std::optional<bool> passed_self_test;
  std::string first_wrong_layer;
  Stated<std::string> note;  ///< What the firmware has to say, unless it is empty.
};

struct Log {
  std::string source;     ///< See ObservedResult::source.
  std::vector<Run> runs;  ///< The whole ones, of which there is at least one.
  /// What is wrong with the first run that was left out, and how many were.
  std::string damage;
  int64_t damaged_runs = 0;
};

/// Reads a log as a serial terminal saves it. One without a whole run is bad input.
Log read_log(ByteSpan contents);

}  // namespace tg::observed
