#include "observed/logs/log.hpp"

#include <algorithm>

#include "observed/logs/readers.hpp"

namespace tg::observed {
namespace {

constexpr Log (*kReaders[])(std::string_view) = {read_probe_log, read_evaluation_kit_log,
                                                 read_executorch_log};

/// Removes the null bytes of line noise, and a terminal's control sequences. All that the readers
/// look for is ASCII, so UTF-16 without its nulls and its mark reads like any other log.
std::string plain_text(ByteSpan contents) {
  std::string_view raw = as_text(contents);
  if (raw.starts_with("\xFF\xFE") || raw.starts_with("\xFE\xFF")) raw.remove_prefix(2);
  enum class Within : uint8_t { Text, Escape, Sequence } within = Within::Text;
  std::string text;
  for (const char c : raw) {
    if (c == '\0') continue;
    if (c == '\x1B') {
      within = Within::Escape;
    } else if (within == Within::Escape && c == '[') {
      within = Within::Sequence;
    } else if (within == Within::Sequence && c >= ' ' && c <= '~') {
      if (c >= '@') within = Within::Text;
    } else {
      within = Within::Text;
      text += c;
    }
  }
  return decode_text(as_bytes(text));
}

}  // namespace

Log read_log(ByteSpan contents) {
  const std::string text = plain_text(contents);
  std::string damage;
  for (const auto read : kReaders) {
    Log log = read(text);
    if (!log.runs.empty()) return log;
    if (damage.empty()) damage = log.damage;
  }
  if (!damage.empty()) bad_input("{}", damage);
  if (text.empty()) bad_input("is empty");
  bad_input(
      "no line from line 1 to line {} has an NPU's counts, as `compile --probe`, Arm's ML embedded "
      "evaluation kit or ExecuTorch's arm_executor_runner print them",
      std::ranges::count(text, '\n') + (text.ends_with('\n') ? 0 : 1));
}

}  // namespace tg::observed
