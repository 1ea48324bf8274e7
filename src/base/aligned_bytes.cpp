#include "base/aligned_bytes.hpp"

#include <sys/mman.h>

#include <cstring>
#include <new>

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace tg {

AlignedBytes::AlignedBytes(int64_t size) : size_(size) {
  constexpr int64_t kHugePage = 2 << 20;
#ifdef __GLIBC__
  // Packed weights seldom fit the holes that the unpacked ones leave, which would stay resident.
  if (size >= kHugePage) malloc_trim(0);
#endif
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
