#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

namespace tg {

/// What a performance monitor can count. The first two pass with time, and the timing model gives
/// the rest.
enum class Counted : uint8_t {
  Cycle,
  Idle,
  Active,
  OverlapStall,
  LocalMemoryStall,
  MacActive,
  MacWeightStall,
  MacInputStall,
  OutputActive,
  OutputWriteStall,
  DecoderActive,
  DecoderReadStall,
  Port0Reads,
  Port0ReadBeats,
  Port0Writes,
  Port0WriteBeats,
  Port1Reads,
  Port1ReadBeats,
  Port1Writes,
  Port1WriteBeats,
};
inline constexpr size_t kCountedKinds = static_cast<size_t>(Counted::Port1WriteBeats) + 1;

/// An event of a performance monitor, by the name and the number in the hardware's manual.
struct PmuEvent {
  Counted what;
  std::string_view name;
  uint32_t number;
};

struct RegisterField {
  const char* name;
  int first_bit = 0;
  int bits = 32;
};

/// How the registers that a driver sees differ between NPUs. Those that start, stop and reset a
/// stream are the same on all.
struct RegisterMap {
  struct Word {
    uint32_t offset;
    uint32_t bits;
  };

  std::vector<Word> settings;   ///< Each keeps these bits of what is written. All lie below 0x80.
  std::vector<Word> constants;  ///< Each reads as these bits.
  std::vector<RegisterField> configuration_fields;
  /// Each region, and the queue, picks one of four words of attributes. This bit of the word sends
  /// its accesses to port 1. If it is 0, the last two words are port 1's.
  uint32_t port_bit = 0;
  /// Without a flag of their own, weights that do not decode show as a parse error.
  bool flags_weight_faults = false;
  uint32_t monitor_offset = 0;  ///< It is added to the offsets of the monitor's registers.
  uint32_t event_counters = 0;
  std::vector<PmuEvent> events;
};

/// The map of an NPU whose back end gives no other.
const RegisterMap& basic_register_map();

}  // namespace tg
