#include "base/thread_pool.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#ifdef __linux__
#include <sched.h>
#endif

#include "base/aligned_bytes.hpp"
#include "base/error.hpp"
#include "base/fork.hpp"
#include "base/poll.hpp"

namespace tg {
namespace {

/// Polls `ready` for some hundreds of microseconds, and says whether it came true. Layers follow
/// each other sooner than a sleeping thread wakes.
template <class Ready>
bool linger(const Ready& ready) {
  constexpr int kYields = 100;
  constexpr int kPollsPerYield = 100;
  for (int poll = 1; poll <= kYields * kPollsPerYield; ++poll) {
    if (ready()) return true;
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("isb");
#endif
    // The thread that we wait for may need this very core.
    if (poll % kPollsPerYield == 0) std::this_thread::yield();
  }
  return false;
}

}  // namespace

/// A worker joins a loop only while it is open, and the caller waits only for those that joined. So
/// a worker that is slow to wake delays nobody.
class ThreadPool::Workers {
 public:
  explicit Workers(int count) : shares_(count) {}

  ~Workers() {
    stopping_ = true;
    wake_sleepers();
    for (std::thread& thread : threads_) thread.join();
  }

  /// Whether the threads belong to the parent process. A forked child must not wait for them.
  bool are_parents() const { return generation_ != fork_generation(); }

  void start(int worker) {
    threads_.emplace_back([this, worker] { serve(worker); });
  }

  void run(int64_t count, TaskRef task) {
    const uint64_t closed = phase_;
    TG_ASSERT(closed % 2 == 0);
    task_ = &task;
    const int64_t workers = std::ssize(shares_);
    for (int64_t worker = 0; worker < workers; ++worker) {
      shares_[worker].next.store(count * worker / workers, std::memory_order_relaxed);
      shares_[worker].end = count * (worker + 1) / workers;
    }
    phase_ = closed + 1;
    wake_sleepers();
    take_indices(0);
    phase_ = closed + 2;
    wait_until([this] { return joined_ == 0; });
    if (!failure_) return;
    has_failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  /// The indices that one worker starts with.
  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next = 0;
    int64_t end = 0;
  };

  template <class Ready>
  void wait_until(const Ready& ready) {
    if (linger(ready)) return;
    std::unique_lock lock(mutex_);
    ++sleepers_;
    changed_.wait(lock, ready);
    --sleepers_;
  }

  void wake_sleepers() {
    if (sleepers_ == 0) return;
    const std::lock_guard lock(mutex_);
    changed_.notify_all();
  }

  void serve(int worker) {
    for (uint64_t seen = 0; !stopping_;) {
      wait_until([&] { return phase_ != seen || stopping_; });
      seen = phase_;
      if (seen % 2 == 0) continue;
      ++joined_;
      if (phase_ == seen) take_indices(worker);
      if (--joined_ == 0) wake_sleepers();
    }
  }

  void take_indices(int worker) {
    try {
      for (size_t i = 0; i < shares_.size(); ++i) {
        Share& share = shares_[(worker + i) % shares_.size()];
        while (share.next < share.end && !has_failed_) {
          if (const int64_t index = share.next++; index < share.end) (*task_)(index, worker);
        }
      }
    } catch (...) {
      if (!has_failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  const uint32_t generation_ = fork_generation();
  std::vector<std::thread> threads_;
  std::vector<Share> shares_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::exception_ptr failure_;
  std::atomic<bool> has_failed_ = false;
  std::atomic<bool> stopping_ = false;
  std::atomic<int> sleepers_ = 0;
  /// The phase counts up, and is odd while a loop is open.
  alignas(kCacheLine) std::atomic<uint64_t> phase_ = 0;
  std::atomic<int> joined_ = 0;
  const TaskRef* task_ = nullptr;
};

ThreadPool::ThreadPool(int threads) : size_(threads) {
  TG_ASSERT(threads >= 1);
  workers_ = std::make_unique<Workers>(threads);
  for (int worker = 1; worker < threads; ++worker) workers_->start(worker);
}

ThreadPool::~ThreadPool() {
  if (workers_ && workers_->are_parents()) static_cast<void>(workers_.release());
}

void ThreadPool::parallel_for(int64_t count, TaskRef task) {
  poll_caller();
  if (size_ > 1 && count > 1) {
    if (workers_->are_parents()) {
      ThreadPool other(size_);  // The destructor of `other` abandons the parent's workers.
      workers_.swap(other.workers_);
    }
    workers_->run(count, task);
    return;
  }
  for (int64_t index = 0; index < count; ++index) task(index, 0);
}

int default_thread_count() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
}

}  // namespace tg
