#include "profile/bandwidth.hpp"

#include <algorithm>

namespace tg::profile {
namespace {

using Span = Bandwidth::Span;

struct Flow {
  Span span;
  int memory = 0;
  double bytes = 0;
};

std::vector<Flow> flows_of(const Profile& profile) {
  std::vector<Flow> flows;
  for (const Call& call : profile.calls) {
    double read_from = 0;
    for (const timing::InstructionTime& time : call.timeline.instructions) {
      for (size_t stream = 0; stream < timing::kStreams; ++stream) {
        const auto& [memory, traffic] = time.streams[stream];
        if (memory == timing::Access::kLocal || traffic.beats <= 0) continue;
        const bool is_commands = static_cast<timing::Stream>(stream) == timing::Stream::Commands;
        const double end = is_commands ? time.ready : time.end;
        const double start = std::min(is_commands ? read_from : time.start, end - 1);
        flows.push_back(
            {{std::max(call.start + start, 0.0), call.start + end},
             memory,
             traffic.beats * static_cast<double>(profile.memories()[memory].beat_bytes)});
      }
      read_from = time.start;
    }
  }
  std::erase_if(flows, [](const Flow& flow) { return flow.span.cycles() <= 0; });
  std::ranges::stable_sort(flows, {}, [](const Flow& flow) { return flow.span.start; });
  return flows;
}

}  // namespace

Bandwidth::Bandwidth(const Profile& profile)
    : cycles_(profile.cycles),
      memories_(profile.memories().begin(), profile.memories().end()),
      marks_(profile.memories().size(), {Mark()}) {
  std::vector<std::vector<std::pair<double, double>>> changes(marks_.size(), {{cycles_, 0}});
  double busy_until = 0;
  const auto idle_until = [&](double time) {
    if (time - busy_until > longest_gap_.cycles()) longest_gap_ = {busy_until, time};
  };
  for (const auto& [span, memory, bytes] : flows_of(profile)) {
    changes[memory].emplace_back(span.start, bytes / span.cycles());
    changes[memory].emplace_back(span.end, -bytes / span.cycles());
    idle_until(span.start);
    busy_until = std::max(busy_until, span.end);
  }
  idle_until(cycles_);
  for (size_t memory = 0; memory < marks_.size(); ++memory) {
    const double most = profile.memories()[memory].bytes_per_cycle;
    std::ranges::sort(changes[memory]);
    double rate = 0;
    double waiting = 0;
    for (const auto& [time, change] : changes[memory]) {
      const Mark last = marks_[memory].back();
      if (time > last.time) {
        waiting += std::max(rate, 0.0) * (time - last.time);
        const double moved = std::min(waiting, most * (time - last.time));
        waiting -= moved;
        marks_[memory].push_back({time, last.bytes + moved});
      }
      rate += change;
    }
  }
}

double Bandwidth::bytes_until(size_t memory, double time) const {
  const std::vector<Mark>& marks = marks_[memory];
  const auto after = std::ranges::upper_bound(marks, std::max(time, 0.0), {}, &Mark::time);
  const Mark& before = after[-1];
  if (after == marks.end()) return before.bytes;
  return before.bytes +
         (after->bytes - before.bytes) * (time - before.time) / (after->time - before.time);
}

double Bandwidth::bytes(size_t memory, Span span) const {
  return bytes_until(memory, span.end) - bytes_until(memory, span.start);
}

Span Bandwidth::busiest(size_t memory, double cycles) const {
  cycles = std::min(cycles, cycles_);
  Span best{0, cycles};
  double most = bytes(memory, best);
  // The rate is constant between marks, so the best span has an end at one.
  for (const Mark& mark : marks_[memory]) {
    for (const double wanted : {mark.time, mark.time - cycles}) {
      const double start = std::clamp(wanted, 0.0, cycles_ - cycles);
      const Span span{start, start + cycles};
      if (const double found = bytes(memory, span); found > most) most = found, best = span;
    }
  }
  return best;
}

}  // namespace tg::profile
