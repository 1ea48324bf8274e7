#pragma once

#include <cstddef>
#include <vector>

#include "base/aligned_bytes.hpp"

namespace tg {

/// Memory for the temporaries of code that must not allocate. While one is in Use, the thread's
/// WorkVectors lie in it; what does not fit comes from the heap. After grow(), the requests that it
/// has seen fit when they are made again in the same order.
class WorkMemory {
 public:
  /// No WorkVector that gets memory during a Use may outlive it. A null memory stands for the heap.
  class Use {
   public:
    explicit Use(WorkMemory* memory);
    Use(const Use&) = delete;
    ~Use();

   private:
    WorkMemory* outer_;
  };

  /// The memory must not be in use while it grows.
  void grow();

  static void* take(size_t bytes);
  static void give_back(void* memory);

 private:
  struct Loan {
    int64_t offset;
    int64_t end;
    void* memory;
  };

  AlignedBytes block_;
  /// The allocations, sorted by offset. Those that end past the block are on the heap.
  std::vector<Loan> loans_;
  int64_t wanted_ = 0;
};

template <class T>
struct WorkAllocator {
  using value_type = T;

  WorkAllocator() = default;
  template <class Other>
  WorkAllocator(const WorkAllocator<Other>&) {}

  T* allocate(size_t count) { return static_cast<T*>(WorkMemory::take(count * sizeof(T))); }
  void deallocate(T* memory, size_t) { WorkMemory::give_back(memory); }
  bool operator==(const WorkAllocator&) const = default;
};

/// An ordinary vector, except while a WorkMemory is in use.
template <class T>
using WorkVector = std::vector<T, WorkAllocator<T>>;

}  // namespace tg
