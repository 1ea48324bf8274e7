// The log of Arm's ML embedded evaluation kit. Its releases print a counter in one of three ways,
// and a run's last NPU counter is always TOTAL:
//
//   NPU ACTIVE: 1200 cycles
//   NPU ACTIVE cycles: 1200
//   NPU ACTIVE cycles: 2400/ 1200 / 1100 / 1300     (the sum, mean, least and most)
#include <algorithm>
#include <cmath>

#include "observed/logs/readers.hpp"

namespace tg::observed {
namespace {

bool accept_unit(Scanner& line) { return line.accept("cycles") || line.accept("beats"); }

/// Reads what follows a counter's name.
double read_kit_count(Scanner& line) {
  const bool has_unit = accept_unit(line);
  line.expect(":");
  double value = read_count(line);
  if (line.accept("/")) {
    value = read_count(line);
    for (int i = 0; i < 2; ++i) line.expect("/"), read_count(line);
  }
  if (!has_unit && !accept_unit(line)) line.fail("'cycles' or 'beats'");
  line.expect_end();
  return value;
}

class KitReader {
 public:
  Log read(std::string_view text) {
    Log log = runs_.read(text, [&](std::string_view line) { take(line); });
    // The CPU's count follows the NPU's last one, so its run has ended by then.
    for (const auto& [index, cycles] : cpu_totals_) log.runs[index].cpu_cycles = cycles;
    return log;
  }

 private:
  void take(std::string_view line) {
    if (const auto macs = text_after(line, "MACs/cc:")) {
      Scanner rest(*macs);
      macs_ = {rest.integer(), runs_.line()};
    } else if (text_after(line, "Profile for ")) {
      is_at_heading_ = true;
      follows_run_ = false;
    } else if (const auto cpu = text_after(line, "CPU TOTAL"); cpu && follows_run_) {
      Scanner rest(*cpu);
      cpu_totals_.emplace_back(whole_runs_ - 1, read_kit_count(rest));
    } else if (const size_t at = line.rfind("NPU "); at != line.npos) {
      const std::string_view rest = line.substr(at + 4);
      const std::string_view word = rest.substr(0, rest.find_first_of(" :"));
      take_counter(event_name(word), Scanner(rest.substr(word.size())));
    }
  }

  void take_counter(const std::string& name, Scanner line) {
    const bool is_time = name == "ACTIVE" || name == "IDLE" || name == "TOTAL";
    if (!is_time && !text_after(name, "_DATA_BEAT_")) return;
    // Counters that were copied without their heading are a run too.
    if (is_at_heading_ || !is_within_) runs_.begin();
    is_at_heading_ = follows_run_ = false;
    is_within_ = name != "TOTAL";
    if (!runs_.continues()) return;
    const double value = read_kit_count(line);
    name == "TOTAL" ? finish(value) : add_count(runs_, is_time ? "NPU_" + name : name, value);
  }

  void finish(double total) {
    Run& run = runs_.run();
    const auto take_out = [&](const char* event) -> std::optional<double> {
      const auto found = std::ranges::find(run.counts, event, &EventCount::event);
      if (found == run.counts.end()) return std::nullopt;
      const double value = found->value;
      run.counts.erase(found);
      return value;
    };
    const std::optional<double> active = take_out("NPU_ACTIVE");
    const std::optional<double> idle = take_out("NPU_IDLE");
    // The three are rounded means, and early releases did not read them at one time.
    if (active && (idle ? std::abs(*active + *idle - total) : *active - total) > 2 + total / 1000)
      bad_input("the NPU's ACTIVE and IDLE cycles do not add up to this TOTAL");
    if (!active && !run.counts.empty()) bad_input("this run has lost its line for NPU ACTIVE");
    run.npu_cycles = active.value_or(total - idle.value_or(0));
    run.npu_macs = macs_;
    // Applications also profile steps that leave the NPU idle.
    if (run.npu_cycles <= 0) return runs_.discard();
    runs_.end();
    ++whole_runs_;
    follows_run_ = true;
  }

  RunCollector runs_{"evaluation_kit"};
  std::optional<Stated<int64_t>> macs_;
  std::vector<std::pair<size_t, double>> cpu_totals_;
  size_t whole_runs_ = 0;
  bool is_at_heading_ = false;
  bool is_within_ = false;  ///< Counters have come, and their TOTAL has not.
  bool follows_run_ = false;
};

}  // namespace

Log read_evaluation_kit_log(std::string_view text) { return KitReader().read(text); }

}  // namespace tg::observed
