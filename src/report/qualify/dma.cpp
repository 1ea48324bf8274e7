// dma.csv and its plot.
#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "profile/bandwidth.hpp"
#include "report/documents.hpp"
#include "report/qualify/deliverables.hpp"

namespace tg::report::qualify {
namespace {

using profile::Bandwidth;
using profile::Profile;
using profile::ratio;

constexpr int kSteps = 500;

double percent_of(const Profile& profile, const Bandwidth& bandwidth, size_t memory,
                  Bandwidth::Span span) {
  return 100 * ratio(bandwidth.bytes(memory, span),
                     span.cycles() * profile.memories()[memory].bytes_per_cycle);
}

struct Peak {
  Bandwidth::Span span;
  double percent = 0;
};

Peak peak_of(const Profile& profile, const Bandwidth& bandwidth, size_t memory,
             const Criteria& limits) {
  const Bandwidth::Span span =
      bandwidth.busiest(memory, limits.window_ms / profile.milliseconds(1));
  return {span, percent_of(profile, bandwidth, memory, span)};
}

/// The target with one memory `factor` times as fast: by itself, or since the NPU is so much
/// slower.
Target with_faster(Target target, const std::string& memory, double factor, bool slows_npu) {
  for (Memory* one :
       {&target.constants, &target.arena, target.fast_scratch ? &*target.fast_scratch : nullptr}) {
    if (!one || one->name != memory) continue;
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
                                (transfer && transfer->from.region == region::kConstants);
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
  return fmt::format("{}. Simulated: {}; {}", cause,
                     change_that_helps(profile, memory, false, limits),
                     change_that_helps(profile, memory, true, limits));
}

Check peak_check(const Profile& profile, const Bandwidth& bandwidth, size_t memory,
                 const Criteria& limits) {
  const Peak peak = peak_of(profile, bandwidth, memory, limits);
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

Bandwidth::Span step_span(const Profile& profile, int step) {
  return {profile.cycles * step / kSteps, profile.cycles * (step + 1) / kSteps};
}

std::string csv_text(const Subject& subject, const Profile& profile, const Bandwidth& bandwidth,
                     const Deliverable& result) {
  using Cells = std::vector<std::string>;
  std::string text = csv_line(Cells{"kind", "memory", "start_ms", "end_ms", "bytes",
                                    "megabytes_per_second", "percent", "verdict", "note"});
  const auto remark = [&](const char* kind, const char* verdict, const std::string& note) {
    text += csv_line(Cells{kind, "", "", "", "", "", "", verdict, note});
  };
  remark("note", result.word(), subject.basis());
  for (const Check& check : result.checks)
    remark("check", check.word(),
           check.finding + (check.remedy.empty() ? "" : ": " + check.remedy));
  for (size_t memory = 0; memory < profile.memories().size(); ++memory) {
    for (int step = 0; step < kSteps; ++step) {
      const Bandwidth::Span span = step_span(profile, step);
      const double bytes = std::max(bandwidth.bytes(memory, span), 0.0);
      text += csv_line(
          Cells{"traffic", profile.memories()[memory].name,
                fmt::format("{:.6f}", profile.milliseconds(span.start)),
                fmt::format("{:.6f}", profile.milliseconds(span.end)), fmt::format("{:.1f}", bytes),
                fmt::format("{:.1f}", ratio(bytes, profile.milliseconds(span.cycles()) * 1e3)),
                fmt::format("{:.1f}", std::max(percent_of(profile, bandwidth, memory, span), 0.0)),
                "", ""});
    }
  }
  return text;
}

constexpr double kLeft = 50;
constexpr double kWidth = 820;
constexpr double kHeight = 130;
constexpr double kPitch = 190;

/// One memory's chart, from its own top left corner.
std::string chart(const Profile& profile, const Bandwidth& bandwidth, size_t memory,
                  const Criteria& limits) {
  const auto x = [&](double cycles) { return kLeft + kWidth * ratio(cycles, profile.cycles); };
  const auto y = [](double percent) { return kHeight * (1 - percent / 100); };
  const Peak peak = peak_of(profile, bandwidth, memory, limits);
  const Memory& own = profile.memories()[memory];
  const double limit = own.shared ? limits.max_peak_percent : 100;
  std::string svg = fmt::format(
      R"(<text x="{}" y="-8" font-weight="bold">{}: the shaded window averages {:.1f}%; {}</text>)",
      kLeft, xml_text(own.name), peak.percent,
      own.shared ? fmt::format("only that average must stay under the dashed {}%", limit)
                 : "the NPU has it to itself");
  svg += fmt::format(
      R"(<rect x="{:.1f}" width="{:.1f}" height="{}" fill="#fbe9c6"/><path fill="#0072b2" d="M{} {})",
      x(peak.span.start), x(peak.span.end) - x(peak.span.start), kHeight, kLeft, kHeight);
  for (int step = 0; step < kSteps; ++step) {
    const Bandwidth::Span span = step_span(profile, step);
    svg +=
        fmt::format("V{:.1f}H{:.1f}", y(percent_of(profile, bandwidth, memory, span)), x(span.end));
  }
  svg += fmt::format(
      R"(V{0}Z"/><path d="M{1} {2:.1f}h{3}" stroke="#b34700" stroke-dasharray="6 4"/><path d="M{1} 0v{0}h{3}" fill="none" stroke="#444"/>)",
      kHeight, kLeft, y(limit), kWidth);
  for (const int percent : {0, 50, 100})
    svg += fmt::format(R"(<text x="{}" y="{:.0f}" text-anchor="end">{}%</text>)", kLeft - 6,
                       y(percent) + 4, percent);
  for (const double share : {0.0, 0.25, 0.5, 0.75, 1.0}) {
    svg += fmt::format(R"(<text x="{:.0f}" y="{}" text-anchor="middle">{:.3g} ms</text>)",
                       x(share * profile.cycles), kHeight + 17,
                       profile.milliseconds(share * profile.cycles));
  }
  return svg;
}

std::string svg_text(const Subject& subject, const Profile& profile, const Bandwidth& bandwidth,
                     const char* verdict, const Criteria& limits) {
  const auto top = [](size_t memory) { return 60 + kPitch * static_cast<double>(memory); };
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="920" height="{}" font-family="sans-serif" font-size="13"><title>{}</title>)"
      R"(<rect width="100%" height="100%" fill="white"/><text x="{}" y="24" font-size="16">Bandwidth over one inference (simulated): {}</text>)",
      top(profile.memories().size()) - 25, xml_text(subject.basis()), kLeft, verdict);
  for (size_t memory = 0; memory < profile.memories().size(); ++memory)
    svg += fmt::format("\n<g transform=\"translate(0 {})\">{}</g>", top(memory),
                       chart(profile, bandwidth, memory, limits));
  return svg + "\n</svg>\n";
}

}  // namespace

Deliverable dma(const Subject& subject, const Profile& profile, const Criteria& limits) {
  const Bandwidth bandwidth(profile);
  Deliverable result;
  for (size_t memory = 0; memory < profile.memories().size(); ++memory)
    result.checks.push_back(peak_check(profile, bandwidth, memory, limits));
  result.checks.push_back(gap_check(profile, bandwidth, limits));
  result.add_file("dma.csv", csv_text(subject, profile, bandwidth, result));
  result.add_file("dma.svg", svg_text(subject, profile, bandwidth, result.word(), limits));
  return result;
}

}  // namespace tg::report::qualify
