#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace tensorglass::cli {

/// Writes to standard error. On a terminal the last line shows the progress of a long step, and
/// labels have colour unless NO_COLOR is set.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  ~Console() { erase(); }

  static void error(const char* text);
  void note(const std::string& text);
  void dump(const std::string& stage, const std::string& text);
  void progress(const std::string& step, int64_t done, int64_t total);

 private:
  void erase();

  bool is_terminal_;
  bool is_showing_ = false;
  std::chrono::steady_clock::time_point next_draw_;
};

}  // namespace tensorglass::cli
