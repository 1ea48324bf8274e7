#pragma once

#include <string>
#include <utility>

#include "base/bytes.hpp"

namespace tg {

/// Owns a POSIX file descriptor, or none if its number is negative.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  /// Opens as open(2) does, with O_CLOEXEC. On failure the object has no descriptor, and errno says
  /// why.
  Descriptor(const std::string& path, int flags);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  explicit operator bool() const { return number_ >= 0; }
  int number() const { return number_; }
  /// Returns whether everything was written. If not, errno says why.
  bool write(ByteSpan contents) const;

 private:
  int number_;
};

/// Gives the message for errno.
std::string last_error();

/// Whether this process may write a file so large. The system kills one that tries more.
bool is_within_size_limit(uint64_t bytes);

}  // namespace tg
