#include "observed/evidence.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"
#include "deploy/probe/log_format.hpp"
#include "graph/nested.hpp"

namespace tg::observed {
namespace {

using profile::Profile;

bool counts_beats(const EventCount& count) {
  return count.event.find("_DATA_BEAT_") != std::string::npos;
}

/// A memory's speed changes no count of beats. The published counts for exact streams are within
/// 7% of the simulated ones.
bool are_like_beats(double a, double b) {
  constexpr double kMostShare = 0.25;
  constexpr double kSlackBeats = 64;
  return std::abs(a - b) <= kMostShare * std::max(a, b) + kSlackBeats;
}

void check_npu(const Run& run, const Target& target, const std::vector<timing::Counter>& known) {
  const auto macs = static_cast<int64_t>(target.npu->peak_macs[NumberType::Int8]);
  if (run.npu_macs && run.npu_macs->value != macs) {
    bad_input("line {}: the board's NPU has {} MACs, and that of {} has {}", run.npu_macs->line,
              run.npu_macs->value, quote(target.name), macs);
  }
  for (const EventCount& count : run.counts) {
    // Each family of NPUs has its own names for its ports, with which such an event starts.
    const auto has_port = [&](const timing::Counter& one) {
      return one.name.starts_with(count.event.substr(0, 3));
    };
    if (counts_beats(count) && std::ranges::none_of(known, has_port)) {
      bad_input("line {}: the NPU of {} has no event {}, so this is the log of another NPU",
                count.line, quote(target.name), quote(count.event));
    }
  }
}

/// Judges by the sum of all ports, since a board may keep a region in another memory than the
/// target does. Gives the first count that shows this, or null.
const EventCount* check_beats(const Run& run, const std::vector<timing::Counter>& known) {
  double observed = 0;
  double predicted = 0;
  const EventCount* unlike = nullptr;
  int ports_read = 0;
  for (const EventCount& count : run.counts) {
    const auto own = std::ranges::find(known, count.event, &timing::Counter::name);
    if (!counts_beats(count) || own == known.end()) continue;
    observed += count.value;
    predicted += static_cast<double>(own->value);
    if (!unlike && !are_like_beats(count.value, static_cast<double>(own->value))) unlike = &count;
    ports_read += count.event.find("_RD_") != std::string::npos ? 1 : 0;
  }
  if (unlike && !run.fingerprint && ports_read == kPorts && !are_like_beats(observed, predicted)) {
    bad_input(
        "line {}: the NPU moved {:.0f} beats in this run, and the model moves {:.0f}, so this is "
        "the log of another model or of another compilation of it",
        unlike->line, observed, predicted);
  }
  return unlike;
}

void check_calls(const Run& run, const Profile& profile) {
  if (!run.calls.empty() && run.calls.size() != profile.calls.size()) {
    bad_input("line {}: this run has {}, and the model has {}", run.line,
              count_text(std::ssize(run.calls), "NPU call"), profile.calls.size());
  }
  for (size_t i = 0; i < run.calls.size(); ++i) {
    const std::vector<Stretch>& stretches = run.calls[i].stretches;
    const int64_t count = std::ssize(profile.calls[i].program.instructions);
    if (stretches.empty() || stretches.back().end != count)
      bad_input("line {}: this call does not have the model's {} instructions", run.calls[i].line,
                count);
  }
}

void check_same_parts(const Run& run, const Run& first) {
  const auto same_stretches = [](const TimedCall& a, const TimedCall& b) {
    return std::ranges::equal(a.stretches, b.stretches, {}, &Stretch::end, &Stretch::end);
  };
  if (!std::ranges::equal(run.counts, first.counts, {}, &EventCount::event, &EventCount::event) ||
      !std::ranges::equal(run.calls, first.calls, same_stretches) ||
      run.cpu_layers.size() != first.cpu_layers.size())
    bad_input("line {}: this run has other counters than that of line {}", run.line, first.line);
}

/// The runs have the same parts.
Run median_run(std::vector<Run>& runs) {
  Run typical = runs[0];
  std::vector<double> values(runs.size());
  const auto settle = [&](const auto& figure_of) {
    for (size_t i = 0; i < runs.size(); ++i) values[i] = figure_of(runs[i]);
    std::ranges::sort(values);
    figure_of(typical) = (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
  };
  settle([](Run& run) -> double& { return run.npu_cycles; });
  settle([](Run& run) -> double& { return run.cpu_cycles; });
  for (size_t i = 0; i < typical.counts.size(); ++i)
    settle([i](Run& run) -> double& { return run.counts[i].value; });
  for (size_t i = 0; i < typical.cpu_layers.size(); ++i)
    settle([i](Run& run) -> double& { return run.cpu_layers[i].cpu_cycles; });
  for (size_t i = 0; i < typical.calls.size(); ++i) {
    settle([i](Run& run) -> double& { return run.calls[i].cpu_cycles; });
    for (size_t j = 0; j < typical.calls[i].stretches.size(); ++j)
      settle([i, j](Run& run) -> double& { return run.calls[i].stretches[j].cycles; });
  }
  const auto failed = std::ranges::find(runs, std::optional(false), &Run::passed_self_test);
  if (failed != runs.end()) {
    typical.passed_self_test = false;
    typical.first_wrong_layer = failed->first_wrong_layer;
  }
  return typical;
}

}  // namespace

Evidence match(Log log, const Profile& profile, const Graph& compiled) {
  const Target& target = profile.target();
  if (!target.npu || !target.npu->has_counters)
    bad_input("{} has no performance monitor whose counts a log could hold", quote(target.name));
  const std::vector<timing::Counter> known = profile.counters();
  if (known.empty())
    bad_input("line {}: this run used the NPU, and the model does not", log.runs[0].line);
  Evidence evidence{.source = log.source,
                    .runs = std::ssize(log.runs),
                    .has_control_flow = has_branches(compiled) ||
                                        count_npu_calls(compiled) != std::ssize(profile.calls)};
  const uint32_t fingerprint = probe::fingerprint(compiled);
  const EventCount* unlike = nullptr;
  for (Run& run : log.runs) {
    if (run.fingerprint.value_or(fingerprint) != fingerprint) {
      bad_input(
          "line {}: this is the log of another model, NPU or compilation; give the model.tgx that "
          "was written with the probe",
          run.line);
    }
    if (run.npu_cycles <= 0) bad_input("line {}: the NPU counted no cycles in this run", run.line);
    check_npu(run, target, known);
    if (evidence.has_control_flow) run.calls.clear(), run.cpu_layers.clear();
    check_calls(run, profile);
    if (!evidence.has_control_flow) unlike = check_beats(run, known);
    check_same_parts(run, log.runs[0]);
  }
  if (log.damaged_runs > 0) {
    evidence.notes.push_back(
        fmt::format("{}; {} left out", log.damage, count_text(log.damaged_runs, "run")));
  }
  if (unlike) {
    evidence.notes.push_back(fmt::format(
        "line {}: {} is far from the prediction, so the board may keep weights or tensors in "
        "another memory than the target's [placement] says",
        unlike->line, printable(unlike->event)));
  }
  if (evidence.has_control_flow)
    evidence.notes.emplace_back(
        "the model has branches or loops, and the board may have taken others than the profile "
        "does");
  evidence.typical = median_run(log.runs);
  if (const auto& [note, line] = evidence.typical.note; !note.empty())
    evidence.notes.push_back(fmt::format("line {}: {}", line, printable(note)));
  const auto [fastest, slowest] = std::ranges::minmax_element(log.runs, {}, &Run::npu_cycles);
  evidence.spread = (slowest->npu_cycles - fastest->npu_cycles) / evidence.typical.npu_cycles;
  return evidence;
}

}  // namespace tg::observed
