#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace tensorglass::cli {

/// Standard error. If that is a terminal, its last line shows how far a long step is, and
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
