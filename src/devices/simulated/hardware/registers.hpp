#pragma once

#include <cstdint>

#include "npu/instruction_set.hpp"

// The NPU's 32-bit registers, by offset. These are common to every Ethos-U, and described NPUs
// share them; a back end's RegisterMap has the rest. The firmware's block is our own, and lies in a
// gap of Arm's maps. docs/reference/device.md has the fields.
namespace tg::sim {

namespace reg {
enum : uint32_t {
  kId = 0x000,
  kStatus = 0x004,
  kCommand = 0x008,
  kReset = 0x00C,
  kQueueBase = 0x010,  ///< Two words, as is each region's base.
  kQueueRead = 0x018,
  kQueueConfig = 0x01C,
  kQueueSize = 0x020,
  kProtection = 0x024,
  kConfig = 0x028,
  kRegionConfig = 0x03C,
  kAttributes = 0x040,  ///< Four words, among which each region picks one.
  kRegionBases = 0x080,

  // These count from RegisterMap::monitor_offset.
  kPmuControl = 0x180,
  kPmuEnableSet = 0x184,
  kPmuEnableClear = 0x188,
  kPmuOverflowSet = 0x18C,
  kPmuOverflowClear = 0x190,
  kPmuInterruptSet = 0x194,
  kPmuInterruptClear = 0x198,
  kPmuCycles = 0x1A0,  ///< Two words.
  kPmuCyclesConfig = 0x1A8,
  kPmuAxiChannel = 0x1AC,
  kPmuCounters = 0x300,  ///< A word for each counter, as have their events.
  kPmuEvents = 0x380,

  kFirmwareVersion = 0x1000,
  kCapabilities = 0x1004,
  kWatchdogUs = 0x1008,
  kWatchdogFeed = 0x100C,
  kBusTimeoutUs = 0x1010,
  kDmaReset = 0x1014,
  kError = 0x1018,
  kPower = 0x101C,
  kClockKhz = 0x1020,
  kMillivolts = 0x1024,
  kMillicelsius = 0x1028,
  kThermal = 0x102C,
  kWarningMillicelsius = 0x1030,
  kBusShare = 0x1034,  ///< In thousandths.
  kResetUs = 0x1038,
  kWakeUs = 0x103C,
  kNanojoules = 0x1040,  ///< Two words.
  kLoadShare = 0x1048,   ///< Both shares are of the last stream's time, in millionths.
  kStoreShare = 0x104C,
  kFirmwareEnd = 0x1100,
  kEnd = 0x2000,
};
}  // namespace reg

namespace status {
enum : uint32_t {
  kRunning = 1U << 0,
  kInterrupt = 1U << 1,
  kBusAbort = 1U << 2,
  kResetting = 1U << 3,
  kParseError = 1U << 4,
  kEndReached = 1U << 5,
  kPmuInterrupt = 1U << 6,
  kWeightFault = 1U << 7,
  kEccFault = 1U << 8,
  kAbortOnPort1 = 1U << 11,
  kFaults = kBusAbort | kParseError | kWeightFault | kEccFault,
  kHistory = 0xFFFF0000,
};
inline constexpr int kChannelShift = 12;
/// Who made the access that the bus aborted.
enum class Channel : uint8_t { Commands = 0, Input = 1, Weights = 2, Output = 8 };
}  // namespace status

namespace command {
enum : uint32_t {
  kRun = 1U << 0,
  kClearInterrupt = 1U << 1,
  kAllowClockGating = 1U << 2,
  kAllowPowerGating = 1U << 3,
  kStop = 1U << 4,
  kClearHistory = status::kHistory,
  kGating = kAllowClockGating | kAllowPowerGating,
};
}  // namespace command

namespace capability {
enum : uint32_t { kWatchdog = 1, kBusTimeout = 2, kPowerGating = 4, kThermal = 8 };
}

namespace error {
enum : uint32_t { kWatchdog = 1, kBusTimeout = 2 };
}

namespace thermal {
enum : uint32_t {
  kAboveWarning = 1,
  kWarned = 2,  ///< It is set as the temperature rises, and cleared by writing it.
  kInterrupts = 4,
};
}  // namespace thermal

/// What ID and CONFIG hold.
inline Identity identity_of(const Npu& npu) { return make_instruction_set(npu)->identity(); }

inline const RegisterMap& register_map_of(const Npu& npu) {
  return make_instruction_set(npu)->register_map();
}

/// The bit of STATUS that shows weights which do not decode.
inline uint32_t weight_fault_flag(const RegisterMap& map) {
  return map.flags_weight_faults ? status::kWeightFault : status::kParseError;
}

}  // namespace tg::sim
