#include "observed/logs/readers.hpp"

#include <algorithm>

namespace tg::observed {

Log RunCollector::read(std::string_view text, FunctionRef<std::string_view> take) {
  // Past this, the file is no log that a board printed, and each further error would cost time.
  constexpr int64_t kMostErrors = 1000;
  for (int64_t errors = 0; !text.empty();) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    ++line_;
    try {
      take(line);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::BadInput) throw;
      if (!is_skipping_) leave_out(fmt::format("line {}: {}", line_, error.what()));
      if (++errors == kMostErrors)
        bad_input("{}, and over {} lines are damaged", log_.damage, errors - 1);
    }
  }
  if (open_) {
    leave_out(fmt::format("line {}: the log ends within the run that starts in line {}", line_,
                          open_->line));
  }
  return std::move(log_);
}

void RunCollector::begin() {
  if (open_) {
    leave_out(
        fmt::format("line {}: a run starts before that of line {} has ended", line_, open_->line));
  }
  open_ = Run{.line = line_};
  is_skipping_ = false;
}

void RunCollector::end() {
  log_.runs.push_back(std::move(run()));
  open_.reset();
}

bool RunCollector::continues() {
  if (!open_ && !is_skipping_)
    leave_out(fmt::format("line {}: the start of this run is missing", line_));
  return is_open();
}

void RunCollector::leave_out(std::string why) {
  if (log_.damaged_runs++ == 0) log_.damage = std::move(why);
  open_.reset();
  is_skipping_ = true;
}

std::optional<std::string_view> text_after(std::string_view line, std::string_view mark) {
  const size_t at = line.find(mark);
  if (at == std::string_view::npos) return std::nullopt;
  return line.substr(at + mark.size());
}

double read_count(Scanner& scanner) {
  constexpr int64_t kMostCount = int64_t{1} << 48;
  const int64_t count = scanner.integer();
  if (count < 0 || count > kMostCount) bad_input("{} is no count", count);
  return static_cast<double>(count);
}

std::string event_name(std::string_view word) {
  return std::string(text_after(word, "ETHOSU_PMU_").value_or(word));
}

void add_count(RunCollector& runs, std::string event, double value) {
  constexpr size_t kMostEvents = 64;
  std::vector<EventCount>& counts = runs.run().counts;
  if (counts.size() == kMostEvents) bad_input("a run has over {} counters", kMostEvents);
  if (std::ranges::count(counts, event, &EventCount::event) > 0)
    bad_input("{} comes twice in one run", quote(event));
  counts.push_back({std::move(event), value, runs.line()});
}

}  // namespace tg::observed
