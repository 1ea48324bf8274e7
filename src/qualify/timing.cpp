// Checks the latencies and the errors of a simulated run.
#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "profile/statistics.hpp"
#include "qualify/qualify.hpp"

namespace tg::qualify {
namespace {

using profile::jitter;
using profile::mean;
using tensorglass::DeviceError;
using tensorglass::Inference;
using tensorglass::Outcome;
using Entry = runtime::ClientHistory::Entry;

constexpr Stage kStages[] = {
    {"queue", "driver queue", &Inference::queue_ms,
     "give the client a higher priority or a reserved share"},
    {"dispatch", "dispatch", &Inference::dispatch_ms,
     "reserve a share, which keeps the NPU awake, or use less SRAM, so that clients need not swap "
     "it"},
    {"load", "DMA load", &Inference::load_ms,
     "use a faster memory or fewer weight bits, and keep other traffic off the bus"},
    {"compute", "compute", &Inference::compute_ms,
     "use a larger NPU, and cool it so that its clock holds; `tensorglass profile` names the "
     "costly layers"},
    {"store", "DMA store", &Inference::store_ms,
     "allow more SRAM or use a faster memory, and keep other traffic off the bus"},
    {"notify", "notify", &Inference::notify_ms,
     "have fewer NPU calls; `tensorglass inspect` says which layers split them"},
    {"cpu", "CPU layers", &Inference::cpu_ms,
     "move layers to the NPU; `tensorglass inspect` says what keeps each off it"},
    {"recovery", "recovery", &Inference::recovery_ms, "remove the faults that stress.json lists"}};

Check sla_check(const runtime::History& history, const Criteria& limits) {
  const std::vector<double> totals = times_of(history, &Inference::latency_ms);
  const std::string finding =
      fmt::format("an inference takes {:.3f} ms at most, and {:.3f} ms on average",
                  std::ranges::max(totals), mean(totals));
  if (!limits.sla_ms)
    return Check::skipped("sla", finding, "give the most that it may take with --sla");
  const Stage& longest = *std::ranges::max_element(kStages, {}, [&](const Stage& stage) {
    return std::ranges::max(times_of(history, stage.part));
  });
  return Check::of("sla", std::ranges::max(totals) <= *limits.sla_ms,
                   fmt::format("{}; the limit is {} ms", finding, *limits.sla_ms),
                   fmt::format("the longest stage is {}: {}", longest.name, longest.remedy));
}

Check jitter_check(const runtime::History& history, double most_percent) {
  const double percent = 100 * jitter(times_of(history, &Inference::latency_ms));
  const Stage& least_steady = *std::ranges::max_element(kStages, {}, [&](const Stage& stage) {
    const std::vector<double> times = times_of(history, stage.part);
    return mean(times) > 0 ? jitter(times) * mean(times) : 0;
  });
  return Check::of(
      "jitter", percent <= most_percent + 1e-9,
      fmt::format(
          "jitter, the latency's standard deviation over its mean, is {:.2f}%; the limit is {}%",
          percent, most_percent),
      fmt::format("the stage that varies most is {}: {}", least_steady.name, least_steady.remedy));
}

bool is_right(const Entry& entry) {
  return entry.inference.outcome == Outcome::Done && !entry.is_wrong;
}

Check error_check(const std::map<std::string, int64_t>& codes, const Criteria& limits) {
  int64_t total = 0;
  std::vector<std::string> parts;
  for (const auto& [code, count] : codes)
    total += count, parts.push_back(fmt::format("{} {}", count, code));
  const char* remedy = codes.contains("wrong_output") ? "turn the scenario's driver.isolates on"
                       : codes.contains("late")
                           ? "give the client a priority, a reserved share or a longer deadline"
                       : codes.contains("watchdog") || codes.contains("incompatible")
                           ? "the firmware does not suit the driver; see handshake.md, and the "
                             "scenario's [firmware] and [driver]"
                           : "remove the cause of these faults; if the scenario injects them and "
                             "retrying will do, raise stress.max_errors";
  return Check::of(
      "errors", total <= limits.max_errors,
      fmt::format("{} met an error{}; the limit is {}", count_text(total, "inference"),
                  parts.empty() ? "" : " (" + join(parts, ", ") + ")", limits.max_errors),
      remedy);
}

}  // namespace

std::span<const Stage> stages() { return kStages; }

std::vector<double> times_of(const runtime::History& history, double Inference::* part) {
  std::vector<double> times;
  for (const runtime::ClientHistory::Entry& entry : history.clients[0].inferences)
    times.push_back(entry.inference.*part);
  return times;
}

Verdict check_timing(const runtime::History& history, const Criteria& limits) {
  return {{sla_check(history, limits), jitter_check(history, limits.max_timing_jitter_percent)}};
}

std::string error_code(const Entry& entry) {
  if (entry.is_wrong) return "wrong_output";
  if (entry.inference.error != DeviceError::None) return name(entry.inference.error);
  return entry.inference.outcome == Outcome::Done ? "" : name(entry.inference.outcome);
}

Stress check_stress(const runtime::History& history, const std::optional<Scores>& labelled,
                    const Criteria& limits) {
  const std::vector<Entry>& entries = history.clients[0].inferences;
  const double right = static_cast<double>(std::ranges::count_if(entries, is_right)) /
                       static_cast<double>(entries.size());
  const Scores scores =
      labelled.value_or(Scores{"agreement with the undisturbed run", 100, 100 * right});
  const double drop = scores.undisturbed - scores.stressed;
  std::map<std::string, int64_t> codes;
  for (const Entry& entry : entries) ++codes[error_code(entry)];
  codes.erase("");
  return {
      {{Check::of("accuracy", drop <= limits.max_accuracy_drop + 1e-9,
                  fmt::format("over {}, {} is {:.2f}%, a drop of {:.2f} points; the limit is {}",
                              count_text(std::ssize(entries), "inference"), scores.metric,
                              scores.stressed, drop, limits.max_accuracy_drop),
                  right < 1 ? "inferences were lost or wrong; turn the driver's safeguards on, "
                              "compile with the fallback, and allow a longer deadline"
                            : "the policy moves to a plan that is less accurate; leave that plan "
                              "out, or raise the levels at which it is chosen"),
        jitter_check(history, limits.max_stress_jitter_percent), error_check(codes, limits)}},
      scores,
      codes};
}

}  // namespace tg::qualify
