#pragma once

#include "devices/simulated/job.hpp"

namespace tg::runtime {

/// Decides which job has the NPU next. A job that has started is never interrupted.
///
/// A client that has had less than its reserved share goes first. The rest go by priority, to which
/// waiting adds without bound, so none starves.
class JobQueue {
 public:
  /// What reservations leave for everyone else.
  static constexpr double kUnreservedShare = 0.1;

  explicit JobQueue(double aging_ms) : aging_ms_(aging_ms) {}

  /// Faults if its reservation cannot be met. It stays until it is dismissed.
  void admit(Client& client, Nanoseconds now);
  void dismiss(const Client& client);
  bool has_reservations() const { return reservations_ > 0; }
  /// After this, so many jobs can wait without an allocation.
  void make_room(size_t jobs) { waiting_.reserve(jobs); }

  void push(Job& job) { waiting_.push_back(&job); }
  void remove(const Job& job) { std::erase(waiting_, &job); }
  const std::vector<Job*>& waiting() const { return waiting_; }
  /// Null if none waits.
  Job* pop(Nanoseconds now);

  /// The client has had the NPU for this time.
  void charge(Client& client, Nanoseconds start, Nanoseconds end);
  /// The share of the NPU's recent time that went to all but this client.
  double share_of_others(const Client& client, Nanoseconds now) const;

 private:
  double aging_ms_;
  double reserved_share_ = 0;
  int reservations_ = 0;
  std::vector<Job*> waiting_;  ///< In the order in which they came.
  RecentTime use_;
};

}  // namespace tg::runtime
