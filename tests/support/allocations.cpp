#include "support/allocations.hpp"

#include <atomic>
#include <cstdlib>
#include <new>

namespace {
/// Relaxed, so that it orders no threads and hides no race from the sanitiser.
std::atomic<int64_t> count;

void* allocate(size_t size) {
  count.fetch_add(1, std::memory_order_relaxed);
  return std::malloc(size ? size : 1);
}
}  // namespace

int64_t tg::allocations() { return count.load(std::memory_order_relaxed); }

void* operator new(size_t size) {
  if (void* memory = allocate(size)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t size, const std::nothrow_t&) noexcept { return allocate(size); }
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }
