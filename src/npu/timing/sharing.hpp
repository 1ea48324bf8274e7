#pragma once

#include <span>

#include "npu/timing/traffic.hpp"

namespace tg::timing {

/// A unit's current piece of work. It advances evenly, as fast as the unit and its share of the
/// memories and ports allow.
struct Activity {
  bool running = false;
  double own_cycles = 0;  ///< What it takes if memory keeps up.
  Load load{};
  double left = 0;  ///< From 1 down to 0.
  double rate = 0;  ///< The part of it that a cycle does.

  double port_cycles = 0;                ///< What its slowest stream to a banked memory takes.
  std::array<float, kMaxBanks> banks{};  ///< As `load`.
  bool is_held_by_bank = false;          ///< Whether a bank, and nothing else, sets its rate.

  double least_cycles = 0;  ///< What it takes until its read buffer has brought all it needs.

  void add(const Access& access, double times, const MemorySystem& memories);
  /// What it takes with nothing else running, and if its own streams meet in no bank.
  double cycles_alone() const;
};

/// Sets the rate of each running activity. Those that compete for a memory, a bank or a channel get
/// equal time on it, and what one cannot use goes to the others (max-min fairness).
void share(std::span<Activity> activities, int banks = 0);

/// Likewise, where each memory and channel is fair by itself. An activity that needs little of one
/// then gets all of that, however busy the others keep it. There are no banks.
void share_round_robin(std::span<Activity> activities);

}  // namespace tg::timing
