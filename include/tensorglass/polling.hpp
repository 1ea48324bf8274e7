#pragma once

#include <functional>

#pragma GCC visibility push(default)

namespace tensorglass {

/// While it lives, long work on the thread that made it calls `poll` many times a second. What that
/// throws ends the work and reaches its caller, with earlier output files whole. Throw anything but
/// an Error, which a command may take for a reason to try another way.
class Polling {
 public:
  explicit Polling(std::function<void()> poll);
  Polling(const Polling&) = delete;
  ~Polling();

 private:
  std::function<void()> poll_;
  const std::function<void()>* outer_;
};

}  // namespace tensorglass

#pragma GCC visibility pop
