#include "base/process.hpp"

#include <sys/resource.h>

#include <fstream>
#include <string>

namespace tg {

int64_t peak_memory_bytes() {
  // On Linux, getrusage() also counts what the parent had when it started this process.
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word;) {
    if (int64_t kib = 0; word == "VmHWM:" && status >> kib) return kib << 10;
  }
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

}  // namespace tg
