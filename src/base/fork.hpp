#pragma once

#include <atomic>
#include <cstdint>

// A forked child has its parent's memory, but of the threads only the one that forked.
namespace tg {

/// A number that differs in each child of fork() from that in its parent.
uint32_t fork_generation();

/// Guards an object whose locks another thread may have held at a fork, since the child could never
/// take those locks.
class ForkGuard {
 public:
  /// Lives for as long as a thread works on the object. If a child was forked during a Use, making
  /// another in that child is a Fault.
  class Use {
   public:
    explicit Use(ForkGuard& guard);
    Use(const Use&) = delete;
    ~Use() { --guard_.state_; }

   private:
    ForkGuard& guard_;
  };

  /// Whether this process was forked during a Use. It cannot then even destroy the object.
  bool is_orphaned() const;

 private:
  /// The generation of the last use in the high half, and the number of uses in the low one.
  std::atomic<uint64_t> state_ = 0;
};

}  // namespace tg
