#pragma once

#include <functional>

#pragma GCC visibility push(default)

namespace tensorglass {

/// While this object lives, long work on its thread calls `poll` many times a second. An exception
/// from `poll` ends the work and reaches the caller, and earlier output files stay whole. Do not
/// throw Error, which a command may catch in order to try another method.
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
