#pragma once

#include <chrono>
#include <thread>

#include "base/simulated_time.hpp"

namespace tg::runtime {

/// The clock of one inference in flight. Every function but enter() must be called between enter()
/// and leave().
class Clock {
 public:
  virtual ~Clock() = default;

  virtual bool is_simulated() const = 0;
  /// Calls may nest. Simulated time does not pass a thread that has entered and does nothing.
  virtual void enter() = 0;
  virtual void leave() = 0;
  /// The host is about to work for an estimated `duration`. It does not wait.
  virtual void spend(Nanoseconds duration) = 0;
  /// Gives a lower bound on the time at which the work from spend() ends.
  virtual Nanoseconds earliest() const = 0;
  /// Waits for the work from spend(), and then until `time`. Gives the time that it is then.
  virtual Nanoseconds wait_until(Nanoseconds time) = 0;

  Nanoseconds now() { return wait_until(0); }
};

/// The host's own time, counted from `start`.
class HostClock final : public Clock {
 public:
  using Steady = std::chrono::steady_clock;

  explicit HostClock(Steady::time_point start) : start_(start) {}

  bool is_simulated() const override { return false; }
  void enter() override {}
  void leave() override {}
  void spend(Nanoseconds) override {}
  Nanoseconds earliest() const override {
    return std::chrono::nanoseconds(Steady::now() - start_).count();
  }
  Nanoseconds wait_until(Nanoseconds time) override {
    if (time > 0) std::this_thread::sleep_until(start_ + std::chrono::nanoseconds(time));
    return earliest();
  }

 private:
  Steady::time_point start_;
};

/// Keeps a clock entered while it lives.
class Presence {
 public:
  explicit Presence(Clock& clock) : clock_(clock) { clock.enter(); }
  Presence(const Presence&) = delete;
  ~Presence() { clock_.leave(); }

 private:
  Clock& clock_;
};

}  // namespace tg::runtime
