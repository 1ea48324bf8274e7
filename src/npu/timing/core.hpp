#pragma once

#include <deque>

#include "npu/timing/ledger.hpp"
#include "npu/timing/passes.hpp"

namespace tg::timing {

/// A core's pipeline: three units, each working in order on one pass or block at a time.
class Core {
 public:
  static constexpr size_t kUnits = 3;

  /// The arguments must outlive it.
  Core(Ledger& ledger, std::span<Activity, kUnits> units)
      : ledger_(ledger), input_(units[0]), array_(units[1]), output_(units[2]) {}

  /// Issued and unfinished, the oldest first.
  const std::deque<int64_t>& kernels() const { return kernels_; }
  /// The kernel that `newer` others were issued after, or kNobody.
  int64_t issued_before(int64_t newer) const {
    return newer < std::ssize(issued_) ? issued_.end()[-1 - newer] : kNobody;
  }

  void retire();
  void issue(int64_t index);
  void start_units();
  /// Charges `cycles` to the array's work if it runs, and otherwise to what the oldest kernel is
  /// waiting for. Without a kernel it charges nothing.
  void charge(double cycles);
  /// The clock is at the end of the step already.
  void advance(double step);

 private:
  /// Something that has left a unit, and has its effect once the memory has answered.
  struct Arrival {
    Pass pass;
    double time = 0;
  };

  /// A stream that reads ahead of its unit by at most its buffer, which is one round trip.
  class ReadAhead {
   public:
    /// How long after `now` the stream has brought what takes it `cycles`, if it could not ask for
    /// that before `known`.
    double wait(double cycles, double latency, double known, double now) {
      if (cycles == 0) return 0;
      due_ = std::max({due_, known, now - latency}) + cycles;
      return due_ - now;
    }

   private:
    double due_ = 0;
  };

  bool is_matrix(const Pass& pass) const {
    return ledger_.instruction(pass.instruction).as<Matrix>();
  }
  EngineKind engine_of(int64_t index) const {
    return ledger_.instruction(index).kernel()->blocking.engine;
  }
  Hold input_hold(const Pass& pass) const;
  bool launch(const Pass& pass);
  void start_input();
  void start_array();
  std::deque<Arrival>& output_source() { return summed_.empty() ? fetched_ : summed_; }
  void start_output();
  void charge_wait(Breakdown& spent, Spent kind, const Activity& unit, double cycles) const;

  Ledger& ledger_;
  Activity& input_;
  Activity& array_;
  Activity& output_;
  std::deque<int64_t> kernels_;
  std::vector<int64_t> issued_;
  ReadAhead inputs_;
  ReadAhead weights_;
  ReadAhead scales_;

  // A pass goes through these in order.
  std::deque<Passes> unfetched_;
  std::optional<Pass> upcoming_;
  std::deque<Arrival> fetched_;                       ///< The input buffers.
  std::deque<Arrival> summed_;                        ///< The accumulators.
  std::deque<std::pair<int64_t, double>> unwritten_;  ///< A block's kernel, and when it lands.
  int64_t previous_kernel_ = kNobody;                 ///< The last whose input is all asked for.
  Hold input_hold_ = Hold::None;
  std::optional<double> launched_;  ///< When the kernel of `upcoming_` will be, once that is begun.
};

}  // namespace tg::timing
