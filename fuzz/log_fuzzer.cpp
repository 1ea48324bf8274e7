// Reads boards' logs. Seed it with one log of each format.
#include "base/error.hpp"
#include "deploy/probe/log_format.hpp"
#include "observed/logs/log.hpp"

namespace {

/// No mutation would pass the probe's checksums, so each line is also tried with the right one.
std::string as_probe_lines(std::string_view text) {
  std::string log;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    log += fmt::format("{}{} *{:04x}\n", tg::probe::kLineMark, line, tg::probe::line_check(line));
  }
  return log;
}

void read_any(tg::ByteSpan contents) try {
  const tg::observed::Log log = tg::observed::read_log(contents);
  TG_ASSERT(!log.runs.empty());
  for (const tg::observed::Run& run : log.runs)
    TG_ASSERT(run.npu_cycles >= 0 && run.cpu_cycles >= 0);
} catch (const tg::Error& error) {
  if (error.kind() == tg::ErrorKind::Internal) throw;
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  read_any({data, size});
  read_any(tg::as_bytes(as_probe_lines(tg::as_text({data, size}))));
  return 0;
}
