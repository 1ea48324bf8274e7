#pragma once

#include <limits>

#include "npu/timing/model.hpp"
#include "npu/timing/sharing.hpp"

namespace tg::timing {

inline constexpr double kNever = std::numeric_limits<double>::infinity();
inline constexpr int64_t kNobody = InstructionTime::kNobody;

struct Clock {
  double now = 0;
  double wake = kNever;

  /// If not, the simulation stops at that time too.
  bool has_come(double time) {
    if (time > now) wake = std::min(wake, time);
    return time <= now;
  }
};

/// What the units that run one program share, and write their times and traffic into.
struct Ledger {
  const Program& program;
  const Model& model;
  Clock& clock;
  Timeline timeline{.instructions = std::vector<InstructionTime>(program.instructions.size())};

  const Instruction& instruction(int64_t index) const { return program.instructions[index]; }
  InstructionTime& time_of(int64_t index) { return timeline.instructions[index]; }

  void count(int64_t index, Stream stream, const Access& access, double times) {
    if (access.memory == Access::kLocal) return;
    StreamTraffic& total = time_of(index).streams[static_cast<size_t>(stream)];
    total.memory = access.memory;
    total.traffic.add(access.traffic, times);
  }

  void move(Activity& unit, int64_t index, Stream stream, const Access& access, double times) {
    unit.add(access, times, model.memories());
    count(index, stream, access, times);
  }

  /// Notes the true start of an instruction, if `previous` has held it since it was issued.
  void note_start(int64_t index, int64_t previous, Hold hold) {
    InstructionTime& time = time_of(index);
    if (time.start == clock.now) return;
    time.start = clock.now;
    time.hold = hold;
    time.waited_for = previous;
  }
};

inline void begin(Activity& unit, double own_cycles) {
  unit = {.running = true, .own_cycles = own_cycles, .left = 1};
}

/// Advances a unit by `step` cycles, and says whether that has ended its work.
inline bool finishes(Activity& unit, double step) {
  if (!unit.running) return false;
  unit.left -= unit.rate * step;
  unit.running = unit.left >= 1e-9;
  return !unit.running;
}

}  // namespace tg::timing
