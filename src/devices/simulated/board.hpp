#pragma once

#include <condition_variable>
#include <mutex>

#include "devices/simulated/driver.hpp"
#include "devices/simulated/hardware/device.hpp"
#include "runtime/clock.hpp"

namespace tg::runtime {

/// Changes the world around a device at set times.
class Script {
 public:
  virtual ~Script() = default;
  /// kNever once it has no more.
  virtual Nanoseconds next_time() const = 0;
  virtual void apply_next(sim::SimulatedNpu& device) = 0;
};

/// A simulated NPU, its driver and one host processor, which many threads share in one simulated
/// time.
///
/// Time passes only while each thread that has entered either waits or has spent work to do, and
/// threads are let go one at a time, in the order of their seats. So threads that stay entered meet
/// the same history in every run, however the host schedules them. There is no thread of the
/// board's own: one of those that wait moves time on.
class Board {
 public:
  /// One thread's place in the board's time. Its functions are for one thread at a time.
  class Seat final : public Clock {
   public:
    /// `board` and `client` must outlive it.
    Seat(Board& board, Client& client);
    ~Seat() override;

    bool is_simulated() const override { return true; }
    void enter() override;
    void leave() override;
    void spend(Nanoseconds duration) override;
    Nanoseconds earliest() const override { return now_ + spent_; }
    Nanoseconds wait_until(Nanoseconds time) override;

    /// Submits the job after the work that has been spent, and waits for its end.
    void run(Job& job);
    /// As of the last wait.
    const DeviceReadings& readings() const { return readings_; }

   private:
    friend Board;
    enum class State : uint8_t { Away, Working, Waiting };

    Board& board_;
    Client& client_;
    int entries_ = 0;
    Nanoseconds spent_ = 0;  ///< Since the last wait.

    // Under the board's mutex.
    State state_ = State::Away;
    Nanoseconds work_ = 0;   ///< The work that the host has yet to do for it.
    Nanoseconds slice_ = 0;  ///< What is left of its turn on the host.
    int64_t turn_ = 0;       ///< The lowest has the host.
    Nanoseconds urgent_at_ = 0;
    Nanoseconds until_ = 0;
    Job* job_ = nullptr;
    bool has_submitted_ = false;
    Nanoseconds now_ = 0;
    DeviceReadings readings_;
    std::condition_variable woken_;
  };

  struct Hardware {
    Hardware(const Target& target, const DriverOptions& options, int threads, double celsius)
        : pool(threads),
          device(target, pool, celsius),
          driver(device, device.bus(), target, options) {}

    ThreadPool pool;
    sim::SimulatedNpu device;
    Driver driver;
    Script* script = nullptr;
  };

  /// `target` has an NPU, whose arithmetic runs on so many `threads` of this host.
  Board(const Target& target, const DriverOptions& options, int threads,
        double ambient_celsius = sim::SimulatedNpu::kRoomCelsius);

  const Target& target() const { return hardware_.device.target(); }

  /// Calls `use(hardware)` between two steps of time.
  template <class Use>
  auto with_hardware(const Use& use) {
    const std::lock_guard lock(hardware_mutex_);
    return use(hardware_);
  }

 private:
  void wait(Seat& seat, Nanoseconds until, Job* job);
  bool can_advance() const;
  void wake_one();
  bool step(const Seat& own);
  bool release_one();
  Seat* on_host() const;
  Nanoseconds pass_time(Nanoseconds limit);
  void give_turn(Seat& seat);

  std::mutex hardware_mutex_;  ///< Taken before `mutex_`.
  Hardware hardware_;

  std::mutex mutex_;
  std::vector<Seat*> seats_;
  Nanoseconds now_ = 0;
  int64_t turns_ = 0;
  bool is_advancing_ = false;
};

}  // namespace tg::runtime
