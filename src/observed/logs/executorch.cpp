// The log of ExecuTorch's arm_executor_runner. It numbers its counters, and names their events in
// the run's last line. Releases that can repeat an inference add "(N per inference)" to each sum.
#include <algorithm>
#include <cmath>
#include <utility>

#include "observed/logs/readers.hpp"

namespace tg::observed {
namespace {

class RunnerReader {
 public:
  Log read(std::string_view text) {
    return runs_.read(text, [&](std::string_view line) { take(line); });
  }

 private:
  void take(std::string_view line) {
    if (const auto count = text_after(line, "NPU Inferences :")) {
      Scanner rest(*count);
      inferences_ = read_count(rest);
    } else if (const auto runtime = text_after(line, "Inference runtime:")) {
      Scanner rest(*runtime);
      // The runner prints this as a signed 32-bit number, which a slow inference overflows.
      cpu_sum_ = rest.peek('-') ? 0 : read_count(rest);
    } else if (const auto cycles = text_after(line, "ethosu_pmu_cycle_cntr")) {
      begin(Scanner(*cycles));
    } else if (const auto counter = text_after(line, "ethosu_pmu_cntr")) {
      if (runs_.continues()) add_counter(Scanner(*counter));
    } else if (const auto events = text_after(line, "Ethos-U PMU Events:")) {
      if (runs_.continues()) finish(Scanner(*events));
    }
  }

  /// Gives the count for one inference.
  double read_sum(Scanner& line) {
    line.expect(":");
    const double sum = read_count(line);
    has_means_ = line.accept("(");
    if (!has_means_) return line.expect_end(), sum;
    const double mean = line.float64();
    line.expect("per inference)");
    if (inferences_ == 0 && mean >= 1) inferences_ = std::round(sum / mean);
    if (!(std::abs(mean - sum / std::max(inferences_, 1.0)) < 1))
      bad_input("{:.0f} in {:.0f} inferences is not {} in each", sum, inferences_, mean);
    return sum / std::max(inferences_, 1.0);
  }

  void begin(Scanner line) {
    runs_.begin();
    values_.clear();
    runs_.run().npu_cycles = read_sum(line);
    // Without means, "NPU Inferences" counts the NPU calls of a single inference.
    runs_.run().cpu_cycles =
        std::exchange(cpu_sum_, 0) / (has_means_ ? std::max(inferences_, 1.0) : 1);
  }

  void add_counter(Scanner line) {
    if (line.integer() != std::ssize(values_))
      bad_input("the line of ethosu_pmu_cntr{} is missing before this one", values_.size());
    values_.push_back({read_sum(line), runs_.line()});
  }

  void finish(Scanner line) {
    size_t events = 0;
    line.list("[", "]", [&] {
      if (events == values_.size())
        bad_input("the line of ethosu_pmu_cntr{} is missing before this one", events);
      add_count(runs_, event_name(line.word()), values_[events].value);
      runs_.run().counts.back().line = values_[events++].line;
    });
    if (events < values_.size())
      bad_input("it names {} events for {} counters", events, values_.size());
    inferences_ = 0;
    runs_.end();
  }

  RunCollector runs_{"executorch"};
  std::vector<Stated<double>> values_;
  double inferences_ = 0;
  double cpu_sum_ = 0;
  bool has_means_ = false;
};

}  // namespace

Log read_executorch_log(std::string_view text) { return RunnerReader().read(text); }

}  // namespace tg::observed
