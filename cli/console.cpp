#include "console.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace tensorglass::cli {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

namespace {

std::string_view variable(const char* name) {
  const char* value = std::getenv(name);
  return value ? value : "";
}

bool takes_escapes() { return isatty(STDERR_FILENO) != 0 && variable("TERM") != "dumb"; }

/// `colour` is an ANSI number.
void print(const char* label, int colour, const char* text) {
  if (takes_escapes() && variable("NO_COLOR").empty()) {
    std::fprintf(stderr, "\x1b[1;%dm%s:\x1b[0m %s\n", colour, label, text);
  } else {
    std::fprintf(stderr, "%s: %s\n", label, text);
  }
}

}  // namespace

Console::Console() : is_terminal_(takes_escapes()), next_draw_(Clock::now()) {}

void Console::error(const char* text) { print("error", 31, text); }

void Console::note(const std::string& text) {
  erase();
  print("note", 36, text.c_str());
}

void Console::dump(const std::string& stage, const std::string& text) {
  erase();
  std::fprintf(stderr, "# after %s\n%s", stage.c_str(), text.c_str());
}

void Console::progress(const std::string& step, int64_t done, int64_t total) {
  if (done >= total) return erase();
  if (!is_terminal_ || Clock::now() < next_draw_) return;
  next_draw_ = Clock::now() + 100ms;
  // The progress line is cut to the terminal's width, since a wrapped line could not be erased.
  winsize size{};
  const bool has_size = ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  const std::string line = step + ": " + std::to_string(done) + " of " + std::to_string(total);
  std::fprintf(stderr, "\r%.*s\x1b[K", has_size ? size.ws_col - 1 : 79, line.c_str());
  is_showing_ = true;
}

void Console::erase() {
  if (is_showing_) std::fputs("\r\x1b[K", stderr);
  is_showing_ = false;
}

}  // namespace tensorglass::cli
