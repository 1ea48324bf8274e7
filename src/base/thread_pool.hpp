#pragma once

#include <cstdint>
#include <memory>

#include "base/function_ref.hpp"

namespace tg {

/// Takes an index and a worker.
using TaskRef = FunctionRef<int64_t, int>;

/// Persistent workers for loops whose iterations are independent.
class ThreadPool {
 public:
  /// `threads` >= 1 counts the caller, so a pool of one starts no thread.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return size_; }

  /// Calls `task` once for each index in [0, count) and returns when all calls have ended. Calls
  /// that run at the same time get different workers in [0, size()); the caller is worker 0. If a
  /// call throws, indices not yet started are skipped and the first exception is thrown from here.
  /// Each worker starts on its own even share of the indices, so that it meets the same data in
  /// loop after loop, and then helps the others.
  /// A pool runs one loop at a time: do not call this from a task, or from two threads at once.
  void parallel_for(int64_t count, TaskRef task);

 private:
  class Workers;

  int size_;
  std::unique_ptr<Workers> workers_;
};

/// The number of processors that this process may run on.
int default_thread_count();

}  // namespace tg
