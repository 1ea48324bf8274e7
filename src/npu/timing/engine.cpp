#include "npu/timing/engine.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "npu/timing/core.hpp"

namespace tg::timing {
namespace {

constexpr double kCommandBytesPerCycle = 4;

/// Reads one program's commands, and issues them in order to its cores and its DMA.
class Sequencer {
 public:
  static constexpr size_t kUnits = 2;

  /// `units` has room for those of the sequencer, then of each core that the program uses.
  Sequencer(const Program& program, const Model& model, Clock& clock, std::span<Activity> units)
      : ledger_{program, model, clock}, commands_(units[0]), dma_(units[1]) {
    for (const int number : cores_of(program)) {
      by_number_[number] = &cores_.emplace_back(
          ledger_, units.subspan(kUnits + Core::kUnits * cores_.size()).first<Core::kUnits>());
    }
    if (model.npu().cores > 1) signal_cycles_ = model.npu().rates.barrier_cycles;
  }
  Sequencer(const Sequencer&) = delete;

  static std::vector<int> cores_of(const Program& program) {
    std::vector<int> numbers;
    for (const Instruction& instruction : program.instructions) {
      if (instruction.kernel() && std::ranges::count(numbers, instruction.core) == 0)
        numbers.push_back(instruction.core);
    }
    return numbers;
  }

  bool is_done() const {
    return next_ == std::ssize(ledger_.program.instructions) && transfers_.empty() && !busy_core();
  }
  Timeline take_timeline() { return std::move(ledger_.timeline); }

  void start_all() {
    for (Core& core : cores_) core.retire();
    while (!transfers_.empty() && ledger_.clock.has_come(ledger_.time_of(transfers_.front()).end))
      transfers_.pop_front();
    while (issue()) {
    }
    start_transfer();
    for (Core& core : cores_) core.start_units();
  }

  void charge(double step) {
    const auto all_cores = static_cast<double>(ledger_.model.npu().cores);
    double idle = all_cores;
    for (Core& core : cores_) {
      core.charge(step / all_cores);
      idle -= core.kernels().empty() ? 0 : 1;
    }
    const Core* busy = busy_core();
    if (busy) {
      ledger_.time_of(busy->kernels().front()).spent[Spent::IdleCores] += step * idle / all_cores;
    } else {
      charge_gap(step);
    }
    in_gap_ = !busy;
  }

  /// The clock is at the end of the step already.
  void advance(double step) {
    const double now = ledger_.timeline.cycles = ledger_.clock.now;
    if (finishes(commands_, step)) ledger_.time_of(next_).ready = now;
    if (finishes(dma_, step)) ledger_.time_of(transfer_).end = now + transfer_latency_;
    for (Core& core : cores_) core.advance(step);
  }

 private:
  const Core* busy_core() const {
    const auto found =
        std::ranges::find_if(cores_, [](const Core& core) { return !core.kernels().empty(); });
    return found == cores_.end() ? nullptr : &*found;
  }

  /// Starts to read the commands that lead up to the next instruction, if there are any.
  bool start_commands() {
    const int64_t from = next_ == 0 ? 0 : ledger_.instruction(next_ - 1).stream_offset;
    const int64_t bytes = ledger_.instruction(next_).stream_offset - from;
    if (bytes <= 0) return false;
    // The stream is read ahead in whole bursts, so an instruction pays for its share of one.
    const int64_t burst = ledger_.model.npu().rates.max_burst_bytes;
    const Access access =
        ledger_.model.memories().access(ByteRange{region::kConstants, 0, burst}, Direction::Read);
    begin(commands_,
          static_cast<double>(bytes) / kCommandBytesPerCycle + (next_ == 0 ? access.latency : 0));
    ledger_.move(commands_, next_, Stream::Commands, access,
                 static_cast<double>(bytes) / static_cast<double>(burst));
    return true;
  }

  /// Whether more than `most` of a queue are unfinished, which holds the next instruction back.
  bool exceeds(const std::deque<int64_t>& queue, int64_t most, Hold hold) {
    if (queue.empty() || std::ssize(queue) <= most) return false;
    holder_ = queue.front();
    hold_ = hold;
    return true;
  }

  /// With several cores, the word that a kernel has ended takes a while to come.
  bool awaits(const Core& core, int64_t outstanding) {
    if (exceeds(core.kernels(), outstanding, Hold::KernelWait)) return true;
    const int64_t awaited = core.issued_before(outstanding);
    if (awaited == kNobody || ledger_.clock.has_come(ledger_.time_of(awaited).end + signal_cycles_))
      return false;
    holder_ = awaited;
    hold_ = Hold::KernelWait;
    return true;
  }

  bool is_held(const Instruction& next) {
    const Program& program = ledger_.program;
    const Core* core = by_number_[next.core];
    if (next.kernel())
      return exceeds(core->kernels(), program.kernels_in_flight - 1, Hold::KernelQueue);
    if (next.as<Transfer>())
      return exceeds(transfers_, program.transfers_in_flight - 1, Hold::TransferQueue);
    const auto* wait = next.as<Wait>();
    if (!wait) return std::ranges::any_of(cores_, [&](const Core& one) { return awaits(one, 0); });
    if (wait->queue == Queue::Kernels) return core && awaits(*core, wait->outstanding);
    return exceeds(transfers_, wait->outstanding, Hold::TransferWait);
  }

  bool issue() {
    if (next_ == std::ssize(ledger_.program.instructions) || commands_.running) return false;
    InstructionTime& time = ledger_.time_of(next_);
    if (!next_is_read_) {
      next_is_read_ = true;
      time.ready = ledger_.clock.now;
      hold_ = Hold::None;
      if (start_commands()) return false;
    }
    const Instruction& next = ledger_.instruction(next_);
    if (is_held(next)) return false;
    time.hold = hold_;
    time.waited_for = holder_;
    time.issued = time.start = ledger_.clock.now;
    time.end = kNever;
    if (next.kernel()) {
      by_number_[next.core]->issue(next_);
    } else if (next.as<Transfer>()) {
      transfers_.push_back(next_);
      unstarted_transfers_.push_back(next_);
    } else {
      time.end = time.start;
    }
    ++next_;
    next_is_read_ = false;
    return true;
  }

  void start_transfer() {
    if (dma_.running || unstarted_transfers_.empty()) return;
    const int64_t index = unstarted_transfers_.front();
    unstarted_transfers_.pop_front();
    ledger_.note_start(index, transfer_, Hold::UnitBusy);
    transfer_ = index;
    const Transfer& transfer = *ledger_.instruction(index).as<Transfer>();
    const Access from = ledger_.model.memories().access(transfer, Direction::Read);
    const Access to = ledger_.model.memories().access(transfer, Direction::Write);
    dma_ = transfer_activity(transfer, ledger_.model);
    ledger_.count(index, Stream::Input, from, 1);
    ledger_.count(index, Stream::Output, to, 1);
    transfer_latency_ = from.latency + to.latency;
  }

  void charge_gap(double step) {
    const double now = ledger_.clock.now;
    Gap gap{now, now + step, next_, Spent::Commands};
    if (next_is_read_ && hold_ == Hold::KernelWait) {
      gap.cause = Spent::Barriers;
    } else if (!transfers_.empty()) {
      gap.instruction = transfers_.front();
      gap.cause = Spent::Transfer;
    }
    ledger_.time_of(gap.instruction).spent[gap.cause] += step;
    std::vector<Gap>& gaps = ledger_.timeline.gaps;
    if (!in_gap_ || gaps.back().instruction != gap.instruction || gaps.back().cause != gap.cause)
      gaps.push_back(gap);
    gaps.back().end = gap.end;
  }

  Ledger ledger_;
  Activity& commands_;
  Activity& dma_;
  std::deque<Core> cores_;
  std::array<Core*, kMaxCores> by_number_{};
  double signal_cycles_ = 0;
  bool in_gap_ = false;

  int64_t next_ = 0;  ///< The instruction to issue.
  bool next_is_read_ = false;
  Hold hold_ = Hold::None;
  int64_t holder_ = kNobody;       ///< What last held the command queue.
  std::deque<int64_t> transfers_;  ///< Issued and unfinished.
  std::deque<int64_t> unstarted_transfers_;
  int64_t transfer_ = kNobody;  ///< The last to start.
  double transfer_latency_ = 0;
};

}  // namespace

Activity transfer_activity(const Transfer& transfer, const Model& model) {
  const MemorySystem& memories = model.memories();
  const auto beat_bytes = static_cast<double>(model.npu().rates.beat_bytes);
  const Access from = memories.access(transfer, Direction::Read);
  Activity activity{true, from.traffic.bytes / beat_bytes, {}, 1};
  // The last round trip is the latency that follows the activity.
  activity.least_cycles =
      memories.through(from, model.npu().rates.read_buffers.transfers).buffer_cycles() -
      from.latency;
  activity.add(from, 1, memories);
  activity.add(memories.access(transfer, Direction::Write), 1, memories);
  return activity;
}

/// An event is the end of a unit's piece of work, or a memory's answer. Between events every unit
/// advances at a constant rate.
std::vector<Timeline> simulate(std::span<const Program> programs, const Model& model) {
  std::vector<size_t> firsts{0};
  for (const Program& program : programs) {
    firsts.push_back(firsts.back() + Sequencer::kUnits +
                     Core::kUnits * Sequencer::cores_of(program).size());
  }
  std::vector<Activity> units(firsts.back());
  Clock clock;
  std::deque<Sequencer> all;
  std::vector<Sequencer*> running;
  for (const Program& program : programs)
    running.push_back(
        &all.emplace_back(program, model, clock, std::span(units).subspan(firsts[all.size()])));
  while (true) {
    clock.wake = kNever;
    for (Sequencer* one : running) one->start_all();
    std::erase_if(running, [](const Sequencer* one) { return one->is_done(); });
    if (running.empty()) break;
    if (model.npu().rates.is_round_robin) {
      share_round_robin(units);
    } else {
      share(units, model.memories().banks());
    }
    double step = clock.wake - clock.now;
    for (const Activity& unit : units) {
      if (unit.running) step = std::min(step, unit.left / unit.rate);
    }
    TG_ASSERT(step < kNever);
    for (Sequencer* one : running) one->charge(step);
    clock.now = step == clock.wake - clock.now ? clock.wake : clock.now + step;
    for (Sequencer* one : running) one->advance(step);
  }
  std::vector<Timeline> timelines;
  for (Sequencer& one : all) timelines.push_back(one.take_timeline());
  return timelines;
}

}  // namespace tg::timing
