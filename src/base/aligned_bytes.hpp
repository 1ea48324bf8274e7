#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>

namespace tg {

inline constexpr int64_t kCacheLine = 64;

/// Zeroed memory that starts on a cache line. Large blocks ask the system for huge pages.
class AlignedBytes {
 public:
  AlignedBytes() = default;
  explicit AlignedBytes(int64_t size);

  uint8_t* data() const { return data_.get(); }
  int64_t size() const { return size_; }
  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data());
  }

 private:
  struct Free {
    void operator()(uint8_t* data) const { std::free(data); }
  };

  std::unique_ptr<uint8_t, Free> data_;
  int64_t size_ = 0;
};

/// Zeroed memory that the system supplies only when a page is first written.
class SparseBytes {
 public:
  explicit SparseBytes(int64_t size);
  SparseBytes(const SparseBytes&) = delete;
  ~SparseBytes();

  uint8_t* data() const { return data_; }
  int64_t size() const { return size_; }

 private:
  uint8_t* data_;
  int64_t size_;
};

}  // namespace tg
