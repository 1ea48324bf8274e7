#include "base/aligned_bytes.hpp"

#include <sys/mman.h>

#include <cstring>
#include <new>

namespace tg {

AlignedBytes::AlignedBytes(int64_t size) : size_(size) {
  constexpr int64_t kHugePage = 2 << 20;
  void* memory = nullptr;
  if (posix_memalign(&memory, size >= kHugePage ? kHugePage : kCacheLine, size ? size : 1) != 0)
    throw std::bad_alloc();
  data_.reset(static_cast<uint8_t*>(memory));
#ifdef MADV_HUGEPAGE
  if (size >= kHugePage) madvise(memory, size / kHugePage * kHugePage, MADV_HUGEPAGE);
#endif
  std::memset(memory, 0, size);
}

}  // namespace tg
