#include "devices/simulated/hardware/monitor.hpp"

#include <algorithm>
#include <cmath>

#include "devices/simulated/hardware/registers.hpp"

namespace tg::sim {
namespace {

constexpr uint32_t kCycleBit = 1U << 31;
constexpr uint32_t kEventBits = 0x3FF;
constexpr uint32_t kResetCounters = 2;
constexpr uint32_t kResetCycles = 4;
constexpr uint32_t kControlBits = 9;

uint64_t whole(double count) { return static_cast<uint64_t>(std::llround(count)); }

}  // namespace

bool Monitor::holds(uint32_t offset) const {
  offset -= map_->monitor_offset;
  const auto among = [&](uint32_t first) { return offset - first < 4 * map_->event_counters; };
  return (offset >= reg::kPmuControl && offset <= reg::kPmuAxiChannel) ||
         among(reg::kPmuCounters) || among(reg::kPmuEvents);
}

uint32_t Monitor::read(uint32_t offset) const {
  offset -= map_->monitor_offset;
  if (offset >= reg::kPmuEvents) return events_[(offset - reg::kPmuEvents) / 4];
  if (offset >= reg::kPmuCounters)
    return static_cast<uint32_t>(whole(counters_[(offset - reg::kPmuCounters) / 4]));
  switch (offset) {
    case reg::kPmuControl:
      return control_ | map_->event_counters << 11;
    case reg::kPmuEnableSet:
    case reg::kPmuEnableClear:
      return enabled_;
    case reg::kPmuOverflowSet:
    case reg::kPmuOverflowClear:
      return overflows_;
    case reg::kPmuInterruptSet:
    case reg::kPmuInterruptClear:
      return interrupts_;
    case reg::kPmuCycles:
      return static_cast<uint32_t>(whole(cycles_));
    case reg::kPmuCycles + 4:
      return static_cast<uint32_t>(whole(cycles_) >> 32 & 0xFFFF);
    case reg::kPmuCyclesConfig:
      return cycles_config_;
    case reg::kPmuAxiChannel:
      return axi_channel_;
    default:
      return 0;
  }
}

void Monitor::write(uint32_t offset, uint32_t value) {
  offset -= map_->monitor_offset;
  const uint32_t bits = value & (kCycleBit | ((1U << map_->event_counters) - 1));
  if (offset >= reg::kPmuEvents) {
    events_[(offset - reg::kPmuEvents) / 4] = value & kEventBits;
  } else if (offset >= reg::kPmuCounters) {
    counters_[(offset - reg::kPmuCounters) / 4] = value;
  } else if (offset == reg::kPmuControl) {
    control_ = value & kControlBits;
    if (value & kResetCounters) counters_ = {};
    if (value & kResetCycles) cycles_ = 0;
  } else if (offset == reg::kPmuEnableSet || offset == reg::kPmuEnableClear) {
    enabled_ = offset == reg::kPmuEnableSet ? enabled_ | bits : enabled_ & ~bits;
  } else if (offset == reg::kPmuOverflowSet || offset == reg::kPmuOverflowClear) {
    overflows_ = offset == reg::kPmuOverflowSet ? overflows_ | bits : overflows_ & ~bits;
  } else if (offset == reg::kPmuInterruptSet || offset == reg::kPmuInterruptClear) {
    interrupts_ = offset == reg::kPmuInterruptSet ? interrupts_ | bits : interrupts_ & ~bits;
  } else if (offset == reg::kPmuCycles) {
    cycles_ = static_cast<double>(whole(cycles_) >> 32 << 32 | value);
  } else if (offset == reg::kPmuCycles + 4) {
    cycles_ = static_cast<double>(uint64_t{value & 0xFFFF} << 32 | (whole(cycles_) & UINT32_MAX));
  } else if (offset == reg::kPmuCyclesConfig) {
    cycles_config_ = value & (kEventBits << 16 | kEventBits);
  } else if (offset == reg::kPmuAxiChannel) {
    axi_channel_ = value;
  }
}

const PmuEvent* Monitor::find_event(uint32_t number) const {
  const auto found = std::ranges::find(map_->events, number, &PmuEvent::number);
  return found == map_->events.end() ? nullptr : &*found;
}

/// An event stops the cycle counter. Of those, idling is the one whose time we know.
bool Monitor::counts_cycles(bool is_idle) const {
  if (!counts(kCycleBit)) return false;
  const PmuEvent* stop = find_event(cycles_config_ >> 16);
  return !(is_idle && stop && stop->what == Counted::Idle);
}

void Monitor::add(double& counter, double events, double end, uint32_t bit) {
  counter += events;
  if (counter < end) return;
  counter = std::fmod(counter, end);
  overflows_ |= bit;
}

void Monitor::count(const EventCounts& events) {
  if (counts_cycles(events[Counted::Idle] > 0))
    add(cycles_, events[Counted::Cycle], 0x1p48, kCycleBit);
  for (uint32_t counter = 0; counter < map_->event_counters; ++counter) {
    if (!counts(1U << counter)) continue;
    if (const PmuEvent* event = find_event(events_[counter]))
      add(counters_[counter], events[event->what], 0x1p32, 1U << counter);
  }
}

}  // namespace tg::sim
