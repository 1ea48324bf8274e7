#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace tg::sim {

/// An event that the performance monitor can count, by Arm's name and number.
struct PmuEvent {
  std::string_view name;
  uint32_t number;
};

/// The first two pass with time. The rest are those of timing::counters().
inline constexpr PmuEvent kPmuEvents[] = {{"CYCLE", 17},
                                          {"NPU_IDLE", 32},
                                          {"CC_STALLED_ON_BLOCKDEP", 33},
                                          {"CC_STALLED_ON_SHRAM_RECONFIG", 34},
                                          {"NPU_ACTIVE", 35},
                                          {"MAC_ACTIVE", 48},
                                          {"MAC_STALLED_BY_WD", 53},
                                          {"MAC_STALLED_BY_IB", 55},
                                          {"AO_ACTIVE", 64},
                                          {"AO_STALLED_BY_OB", 69},
                                          {"WD_ACTIVE", 80},
                                          {"WD_STALLED_BY_WS", 82},
                                          {"AXI0_RD_TRANS_ACCEPTED", 128},
                                          {"AXI0_RD_DATA_BEAT_RECEIVED", 130},
                                          {"AXI0_WR_TRANS_ACCEPTED", 132},
                                          {"AXI0_WR_DATA_BEAT_WRITTEN", 135},
                                          {"AXI1_RD_TRANS_ACCEPTED", 384},
                                          {"AXI1_RD_DATA_BEAT_RECEIVED", 386},
                                          {"AXI1_WR_TRANS_ACCEPTED", 388},
                                          {"AXI1_WR_DATA_BEAT_WRITTEN", 391}};

/// By index into kPmuEvents.
using EventCounts = std::array<double, std::size(kPmuEvents)>;
inline constexpr size_t kCycleEvent = 0;
inline constexpr size_t kIdleEvent = 1;
inline constexpr size_t kActiveEvent = 4;

/// The performance monitor's registers: a cycle counter of 48 bits and four event counters of 32.
class Monitor {
 public:
  static bool holds(uint32_t offset);
  uint32_t read(uint32_t offset) const;
  void write(uint32_t offset, uint32_t value);

  /// So many events have happened. An event that is not in kPmuEvents never does.
  void count(const EventCounts& events);
  bool interrupts() const { return (overflows_ & interrupts_) != 0; }

 private:
  static constexpr size_t kCounters = 4;

  bool counts(uint32_t bit) const { return (control_ & 1) && (enabled_ & bit); }
  bool counts_cycles(bool is_idle) const;
  void add(double& counter, double events, double end, uint32_t bit);

  uint32_t control_ = 0;
  uint32_t enabled_ = 0;
  uint32_t overflows_ = 0;
  uint32_t interrupts_ = 0;
  uint32_t cycles_config_ = 0;
  uint32_t axi_channel_ = 0;
  double cycles_ = 0;
  std::array<double, kCounters> counters_{};
  std::array<uint32_t, kCounters> events_{};
};

}  // namespace tg::sim
