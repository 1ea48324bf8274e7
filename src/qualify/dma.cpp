// Checks the traffic on each memory's bus.
#include <algorithm>

#include "base/text.hpp"
#include "qualify/qualify.hpp"

namespace tg::qualify {
namespace {

using profile::Bandwidth;
using profile::ratio;

Peak peak_of(const Profile& profile, const Bandwidth& bandwidth, size_t memory,
             const Criteria& limits) {
  const Bandwidth::Span span =
      bandwidth.busiest(memory, limits.window_ms / profile.milliseconds(1));
  return {span, bandwidth.percent(memory, span)};
}

/// Makes one memory `factor` times as fast relative to the NPU, by speeding it up or by slowing the
/// NPU.
Target with_faster(Target target, const std::string& memory, double factor, bool slows_npu) {
  for (Memory* one : target.memories()) {
    if (one->name != memory) continue;
    one->bytes_per_cycle *= factor;
    if (slows_npu) one->read_latency_cycles /= factor, one->write_latency_cycles /= factor;
  }
  if (slows_npu) target.npu->rates.clock_hz /= factor;
  return target;
}

/// Simulates the same programs on changed targets, until their peak is within the limit.
std::string change_that_helps(const Profile& profile, size_t memory, bool slows_npu,
                              const Criteria& limits) {
  const Memory& own = profile.memories()[memory];
  for (const double factor : {1.1, 1.25, 1.5, 2.0, 3.0, 4.0, 6.0, 8.0, 12.0, 16.0, 32.0, 64.0}) {
    const Package changed{profile.package.graph,
                          with_faster(profile.target(), own.name, factor, slows_npu)};
    const Profile trial("", changed, Checks::BoundsOnly);
    const double percent = peak_of(trial, Bandwidth(trial), memory, limits).percent;
    if (percent > limits.max_peak_percent) continue;
    const double clock = changed.target.clock_hz();
    const double rate = own.bytes_per_cycle * factor;
    const std::string change =
        slows_npu ? fmt::format(
                        "an NPU clock of {:.4g} MHz beside the same memory ({:.4g} bytes a cycle)",
                        clock / 1e6, rate)
                  : fmt::format("a bandwidth of {:.4g} MB/s ({:.4g} bytes a cycle)",
                                rate * clock / 1e6, rate);
    return fmt::format("{} would give {:.1f}% and {:.3f} ms", change, percent,
                       trial.milliseconds(trial.cycles));
  }
  return slows_npu ? "no NPU clock down to a 64th would do"
                   : "no bandwidth up to 64 times this one would do";
}

std::string remedy_for_peak(const Profile& profile, size_t memory, const Peak& peak,
                            const Criteria& limits) {
  double weights = 0;
  double all = 0;
  for (const profile::Call& call : profile.calls) {
    for (size_t i = 0; i < call.timeline.instructions.size(); ++i) {
      const timing::InstructionTime& time = call.timeline.instructions[i];
      if (call.start + time.end < peak.span.start || call.start + time.start > peak.span.end)
        continue;
      const auto* transfer = call.program.instructions[i].as<Transfer>();
      for (size_t stream = 0; stream < timing::kStreams; ++stream) {
        if (time.streams[stream].memory != static_cast<int>(memory)) continue;
        const auto kind = static_cast<timing::Stream>(stream);
        const bool is_weights = kind == timing::Stream::Weights || kind == timing::Stream::Scales ||
                                (transfer && call.program.is_constant(transfer->from.region));
        all += time.streams[stream].traffic.bytes;
        weights += is_weights ? time.streams[stream].traffic.bytes : 0;
      }
    }
  }
  const std::string cause =
      weights > all / 2
          ? fmt::format(
                "the model is weight-bound there: weights are {:.0f}% of that traffic, and it "
                "cannot meet the limit at full speed",
                100 * ratio(weights, all))
          : "feature maps make most of that traffic, which more SRAM may keep off the bus";
  if (profile.memories()[memory].banks > 0) return "raise bank_width_bytes or banks in the target";
  return fmt::format("{}. Simulated for this program, as a new plan may draw more: {}; {}", cause,
                     change_that_helps(profile, memory, false, limits),
                     change_that_helps(profile, memory, true, limits));
}

Check peak_check(const Profile& profile, size_t memory, const Peak& peak, const Criteria& limits) {
  const Memory& own = profile.memories()[memory];
  const bool passes = !own.shared || peak.percent <= limits.max_peak_percent + 1e-9;
  return Check::of(
      "peak", passes,
      fmt::format("{} peaks at {:.1f}% of its bandwidth over a window of {:.4g} ms, "
                  "from {:.3f} ms; {}",
                  quote(own.name), peak.percent, profile.milliseconds(peak.span.cycles()),
                  profile.milliseconds(peak.span.start),
                  own.shared ? fmt::format("the limit is {}%", limits.max_peak_percent)
                             : "the NPU has it to itself"),
      passes ? "" : remedy_for_peak(profile, memory, peak, limits));
}

Check gap_check(const Profile& profile, const Bandwidth& bandwidth, const Criteria& limits) {
  const Bandwidth::Span gap = bandwidth.longest_gap();
  const auto within = [&](const profile::Layer& layer) {
    if (layer.device == profile::Processor::Npu) return 0.0;
    return std::min(gap.end, layer.start + layer.cycles) - std::max(gap.start, layer.start);
  };
  const profile::Layer& cause = *std::ranges::max_element(profile.layers, {}, within);
  return Check::of(
      "idle_gap", profile.milliseconds(gap.cycles()) <= limits.max_gap_ms,
      fmt::format("the longest idle gap is {:.3f} ms, from {:.3f} ms; the limit is {} ms",
                  profile.milliseconds(gap.cycles()), profile.milliseconds(gap.start),
                  limits.max_gap_ms),
      cause.device == profile::Processor::Cpu
          ? fmt::format("the NPU waits for {} on the CPU; `tensorglass inspect` says what would "
                        "put that layer on the NPU",
                        quote(cause.name))
          : "the host is starting the NPU; a smaller arena or a faster host shortens that");
}

}  // namespace

Dma check_dma(const Profile& profile, const Criteria& limits) {
  Dma dma{{}, Bandwidth(profile)};
  for (size_t memory = 0; memory < profile.memories().size(); ++memory) {
    dma.peaks.push_back(peak_of(profile, dma.bandwidth, memory, limits));
    dma.checks.push_back(peak_check(profile, memory, dma.peaks.back(), limits));
  }
  dma.checks.push_back(gap_check(profile, dma.bandwidth, limits));
  return dma;
}

}  // namespace tg::qualify
