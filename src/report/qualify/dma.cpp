// dma.csv and its plot.
#include <algorithm>

#include "base/words.hpp"
#include "report/documents.hpp"
#include "report/qualify/deliverable.hpp"

namespace tg::report {
namespace {

using namespace qualify;
using profile::Bandwidth;
using profile::ratio;

constexpr int kSteps = 500;

Bandwidth::Span step_span(const Profile& profile, int step) {
  return {profile.cycles * step / kSteps, profile.cycles * (step + 1) / kSteps};
}

std::string csv_text(const Subject& subject, const Profile& profile, const Dma& dma) {
  using Cells = std::vector<std::string>;
  std::string text = csv_line(Cells{"kind", "memory", "start_ms", "end_ms", "bytes",
                                    "megabytes_per_second", "percent", "verdict", "note"});
  const auto remark = [&](const char* kind, const char* verdict, const std::string& note) {
    text += csv_line(Cells{kind, "", "", "", "", "", "", verdict, note});
  };
  remark("note", dma.word(), subject.basis());
  for (const Check& check : dma.checks)
    remark("check", check.word(),
           check.finding + (check.remedy.empty() ? "" : ": " + check.remedy));
  for (size_t memory = 0; memory < profile.memories().size(); ++memory) {
    for (int step = 0; step < kSteps; ++step) {
      const Bandwidth::Span span = step_span(profile, step);
      const double bytes = std::max(dma.bandwidth.bytes(memory, span), 0.0);
      text += csv_line(
          Cells{"traffic", profile.memories()[memory].name,
                fmt::format("{:.6f}", profile.milliseconds(span.start)),
                fmt::format("{:.6f}", profile.milliseconds(span.end)), fmt::format("{:.1f}", bytes),
                fmt::format("{:.1f}", ratio(bytes, profile.milliseconds(span.cycles()) * 1e3)),
                fmt::format("{:.1f}", std::max(dma.bandwidth.percent(memory, span), 0.0)), "", ""});
    }
  }
  return text;
}

constexpr double kLeft = 50;
constexpr double kWidth = 820;
constexpr double kHeight = 130;
constexpr double kPitch = 190;

/// One memory's chart, from its own top left corner.
std::string chart(const Profile& profile, const Dma& dma, size_t memory, const Criteria& limits) {
  const auto x = [&](double cycles) { return kLeft + kWidth * ratio(cycles, profile.cycles); };
  const auto y = [](double percent) { return kHeight * (1 - percent / 100); };
  const Peak& peak = dma.peaks[memory];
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
    svg += fmt::format("V{:.1f}H{:.1f}", y(dma.bandwidth.percent(memory, span)), x(span.end));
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

std::string svg_text(const Subject& subject, const Profile& profile, const Dma& dma,
                     const Criteria& limits) {
  const auto top = [](size_t memory) { return 60 + kPitch * static_cast<double>(memory); };
  std::string svg = fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="920" height="{}" font-family="sans-serif" font-size="13"><title>{}</title>)"
      R"(<rect width="100%" height="100%" fill="white"/><text x="{}" y="24" font-size="16">Bandwidth over one inference (simulated): {}</text>)",
      top(profile.memories().size()) - 25, xml_text(subject.basis()), kLeft, dma.word());
  for (size_t memory = 0; memory < profile.memories().size(); ++memory)
    svg += fmt::format("\n<g transform=\"translate(0 {})\">{}</g>", top(memory),
                       chart(profile, dma, memory, limits));
  return svg + "\n</svg>\n";
}

}  // namespace

Deliverable dma_files(const Subject& subject, const Profile& profile, const Dma& dma,
                      const Criteria& limits) {
  return Deliverable{dma}
      .add_file("dma.csv", csv_text(subject, profile, dma))
      .add_file("dma.svg", svg_text(subject, profile, dma, limits));
}

}  // namespace tg::report
