#pragma once

#include "base/function_ref.hpp"
#include "base/scanner.hpp"
#include "observed/logs/log.hpp"

// The formats of logs. A reader takes a log's plain text, and gives no run and no damage if the
// text is not of its format. The list of readers is in log.cpp.
namespace tg::observed {

Log read_probe_log(std::string_view text);
Log read_evaluation_kit_log(std::string_view text);
Log read_executorch_log(std::string_view text);

/// Gathers runs from lines of text. A run that is damaged or cut short is left out, so that the
/// others can be used.
class RunCollector {
 public:
  explicit RunCollector(std::string source) : log_{std::move(source)} {}

  /// Calls `take` with each line. If that throws bad input, the open run is damaged.
  Log read(std::string_view text, FunctionRef<std::string_view> take);

  /// Opens a run at this line. One that is still open was cut short.
  void begin();
  /// Closes the open run, which is whole.
  void end();
  /// Closes the open run, which is of no interest.
  void discard() { open_.reset(); }
  /// Whether this line belongs to an open run. If not, a run that has lost its start is noted.
  bool continues();
  bool is_open() const { return open_.has_value(); }

  Run& run() { return open_.value(); }
  int64_t line() const { return line_; }

 private:
  void leave_out(std::string why);

  Log log_;
  std::optional<Run> open_;
  bool is_skipping_ = false;  ///< The lines belong to a run that has been left out.
  int64_t line_ = 0;
};

/// What follows the first `mark` in a line, if it has one. Terminals put their own text before it.
std::optional<std::string_view> text_after(std::string_view line, std::string_view mark);

/// Reads a whole number that a counter can hold.
double read_count(Scanner& scanner);

/// An event's name without the prefix that it has in the driver's header.
std::string event_name(std::string_view word);

/// Adds a count to the open run. No monitor counts an event twice, or very many at once.
void add_count(RunCollector& runs, std::string event, double value);

}  // namespace tg::observed
