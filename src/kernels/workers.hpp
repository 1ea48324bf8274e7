#pragma once

#include <algorithm>
#include <vector>

#include "base/aligned_bytes.hpp"
#include "base/thread_pool.hpp"

namespace tg::kernels {

/// The threads that kernels run on, each with scratch memory that all layers share.
class Workers {
 public:
  /// `pool` must outlive the workers.
  explicit Workers(ThreadPool& pool) : pool_(pool), scratch_(pool.size()) {}

  ThreadPool& pool() const { return pool_; }
  int size() const { return pool_.size(); }

  /// Gives each worker at least this much scratch memory, which is not initialised and never
  /// shrinks.
  void reserve(int64_t bytes) {
    if (scratch_[0].size() >= bytes) return;
    for (AlignedBytes& scratch : scratch_) scratch = AlignedBytes(bytes);
  }

  /// Does the same for one piece of memory that all workers see.
  void reserve_common(int64_t bytes) {
    if (common_.size() < bytes) common_ = AlignedBytes(bytes);
  }
  uint8_t* common() const { return common_.data(); }

  /// Gives the number of threads that pay off for work that takes one thread about this long.
  int threads_for(double nanoseconds) const {
    constexpr double kLeastNanoseconds = 2500;
    return static_cast<int>(std::clamp<double>(nanoseconds / kLeastNanoseconds, 1, size()));
  }

  /// Calls `task(index, scratch)` for each index up to `count`, on several threads if `threads`
  /// > 1.
  template <class Task>
  void each(int64_t count, int threads, const Task& task) const {
    const auto call = [&](int64_t index, int worker) { task(index, scratch_[worker].data()); };
    if (threads > 1) return pool_.parallel_for(count, call);
    for (int64_t index = 0; index < count; ++index) call(index, 0);
  }

  /// Calls `task(first, end, scratch)` for even shares of `count` items that take this long
  /// together.
  template <class Task>
  void share(int64_t count, double nanoseconds, const Task& task) const {
    const int threads = static_cast<int>(std::min<int64_t>(threads_for(nanoseconds), count));
    each(threads, threads, [&](int64_t index, uint8_t* scratch) {
      task(count * index / threads, count * (index + 1) / threads, scratch);
    });
  }

 private:
  ThreadPool& pool_;
  std::vector<AlignedBytes> scratch_;
  AlignedBytes common_;
};

}  // namespace tg::kernels
