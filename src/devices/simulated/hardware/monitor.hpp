#pragma once

#include <array>
#include <cstdint>

#include "npu/register_map.hpp"

namespace tg::sim {

struct EventCounts {
  std::array<double, kCountedKinds> all{};

  double& operator[](Counted what) { return all[static_cast<size_t>(what)]; }
  double operator[](Counted what) const { return all[static_cast<size_t>(what)]; }
};

/// The performance monitor's registers: a cycle counter of 48 bits, and event counters of 32.
class Monitor {
 public:
  /// `map` must outlive it.
  explicit Monitor(const RegisterMap& map) : map_(&map) {}

  bool holds(uint32_t offset) const;
  uint32_t read(uint32_t offset) const;
  void write(uint32_t offset, uint32_t value);

  /// So many events have happened. An event that is not in the map never does.
  void count(const EventCounts& events);
  bool interrupts() const { return (overflows_ & interrupts_) != 0; }

 private:
  static constexpr size_t kMostCounters = 8;

  bool counts(uint32_t bit) const { return (control_ & 1) && (enabled_ & bit); }
  const PmuEvent* find_event(uint32_t number) const;
  bool counts_cycles(bool is_idle) const;
  void add(double& counter, double events, double end, uint32_t bit);

  const RegisterMap* map_;
  uint32_t control_ = 0;
  uint32_t enabled_ = 0;
  uint32_t overflows_ = 0;
  uint32_t interrupts_ = 0;
  uint32_t cycles_config_ = 0;
  uint32_t axi_channel_ = 0;
  double cycles_ = 0;
  std::array<double, kMostCounters> counters_{};
  std::array<uint32_t, kMostCounters> events_{};
};

}  // namespace tg::sim
