#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <random>

namespace tg::sim {

/// What can be made to go wrong while a stream runs. docs/reference/scenarios.md says how each
/// shows.
enum class Fault : uint8_t {
  BusStall,
  BusError,
  Hang,
  LostInterrupt,
  Ecc,
  Command,
  Weights,
  BrownOut,
};
inline constexpr const char* kFaultNames[] = {"bus_stall", "bus_error", "hang",    "lost_interrupt",
                                              "ecc",       "command",   "weights", "brown_out"};
inline constexpr size_t kFaultKinds = std::size(kFaultNames);

/// Decides, from a seed, which runs go wrong and where.
class FaultSource {
 public:
  struct Strike {
    Fault fault;
    double progress;  ///< The share of the run after which it happens.
  };

  void seed(uint64_t seed) { random_.seed(seed); }
  /// The next run that no earlier call has claimed gets it.
  void inject(Fault fault) { ++pending_[static_cast<size_t>(fault)]; }
  /// The chance of it in each run.
  void set_rate(Fault fault, double rate) { rates_[static_cast<size_t>(fault)] = rate; }

  /// For a run that starts.
  std::optional<Strike> draw() {
    const double progress = uniform();
    double chance = uniform();
    for (size_t i = 0; i < kFaultKinds; ++i) {
      if (pending_[i] > 0) return --pending_[i], Strike{static_cast<Fault>(i), progress};
    }
    for (size_t i = 0; i < kFaultKinds; ++i) {
      if ((chance -= rates_[i]) < 0) return Strike{static_cast<Fault>(i), progress};
    }
    return std::nullopt;
  }

 private:
  /// The standard's distributions differ between libraries, and its engines do not.
  double uniform() { return static_cast<double>(random_() >> 11) * 0x1p-53; }

  std::mt19937_64 random_{1};
  std::array<int64_t, kFaultKinds> pending_{};
  std::array<double, kFaultKinds> rates_{};
};

}  // namespace tg::sim
