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

SparseBytes::SparseBytes(int64_t size) : size_(size) {
  void* memory = mmap(nullptr, size + 1, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
#ifdef MADV_NOHUGEPAGE
  madvise(memory, size, MADV_NOHUGEPAGE);
#endif
  data_ = static_cast<uint8_t*>(memory);
}

SparseBytes::~SparseBytes() { munmap(data_, size_ + 1); }

}  // namespace tg
