#include "npu/timing/core.hpp"

#include <algorithm>
#include <utility>

namespace tg::timing {
namespace {

/// Input blocks and accumulators are double-buffered.
constexpr size_t kBuffers = 2;

/// Whether the buffers of `next` lie over others that `previous` may still use.
bool moves_buffers(const Blocking& previous, const Blocking& next) {
  return next.input_end > previous.accumulator_start || next.accumulator_start < previous.input_end;
}

Spent work_on(EngineKind engine, Spent otherwise) {
  if (engine == EngineKind::Vector) return Spent::VectorUnit;
  return engine == EngineKind::Scalar ? Spent::ScalarUnit : otherwise;
}

/// The part of its time that a running unit would take if memory kept up.
double own_share(const Activity& unit) { return std::min(unit.own_cycles * unit.rate, 1.0); }

}  // namespace

void Core::retire() {
  Clock& clock = ledger_.clock;
  while (!unwritten_.empty() && clock.has_come(unwritten_.front().second)) unwritten_.pop_front();
  while (!kernels_.empty() && clock.has_come(ledger_.time_of(kernels_.front()).end))
    kernels_.pop_front();
}

void Core::issue(int64_t index) {
  const Instruction& kernel = ledger_.instruction(index);
  const Model& model = ledger_.model;
  kernels_.push_back(index);
  issued_.push_back(index);
  unfetched_.emplace_back(index, *kernel.kernel(),
                          model.instruction_set().work(kernel, model.memories()));
}

void Core::start_units() {
  start_input();
  start_array();
  start_output();
}

Hold Core::input_hold(const Pass& pass) const {
  if (input_.running || fetched_.size() >= kBuffers) return Hold::UnitBusy;
  if (previous_kernel_ == kNobody) return Hold::None;
  const auto of_previous = [&](const Arrival& block) {
    return block.pass.instruction == previous_kernel_ && block.pass.closes_block;
  };
  const int64_t in_buffers = std::count_if(fetched_.begin(), fetched_.end(), of_previous) +
                             std::count_if(summed_.begin(), summed_.end(), of_previous);
  const int64_t on_their_way =
      std::count_if(unwritten_.begin(), unwritten_.end(),
                    [&](const auto& block) { return block.first == previous_kernel_; });
  const Kernel& kernel = *ledger_.instruction(pass.instruction).kernel();
  if (in_buffers + on_their_way > std::max<int64_t>(kernel.overlap - pass.index, 0))
    return Hold::Overlap;
  const Blocking& previous = ledger_.instruction(previous_kernel_).kernel()->blocking;
  return in_buffers > 0 && moves_buffers(previous, kernel.blocking) ? Hold::LocalMemory
                                                                    : Hold::None;
}

/// For a kernel's first pass, once nothing holds it: whether it may now be fetched.
bool Core::launch(const Pass& pass) {
  const Rates& rates = ledger_.model.npu().rates;
  if (!launched_) {
    const bool switches =
        previous_kernel_ != kNobody && engine_of(previous_kernel_) != engine_of(pass.instruction);
    launched_ =
        ledger_.clock.now + rates.launch_cycles + (switches ? rates.engine_switch_cycles : 0);
  }
  return ledger_.clock.has_come(*launched_);
}

void Core::start_input() {
  if (!upcoming_ && !unfetched_.empty()) {
    upcoming_ = unfetched_.front().next();
    if (unfetched_.front().done()) unfetched_.pop_front();
  }
  if (!upcoming_) return;
  const Hold before = std::exchange(input_hold_, input_hold(*upcoming_));
  if (input_hold_ != Hold::None) return;
  if (upcoming_->index == 0) {
    if (!launched_) ledger_.note_start(upcoming_->instruction, previous_kernel_, before);
    if (!launch(*upcoming_)) return;
    launched_.reset();
  }
  const Pass& pass = fetched_.emplace_back(Arrival{*upcoming_, kNever}).pass;
  upcoming_.reset();
  if (pass.closes_kernel) previous_kernel_ = pass.instruction;
  begin(input_, pass.work.input_cycles * pass.passes);
  const double now = ledger_.clock.now;
  const double latency = pass.work.input_latency();
  input_.least_cycles =
      inputs_.wait(pass.work.input_buffer_cycles() * pass.passes, latency, now, now + latency);
  ledger_.move(input_, pass.instruction, Stream::Input, pass.work.inputs[0], pass.passes);
  ledger_.move(input_, pass.instruction, Stream::SecondInput, pass.work.inputs[1], pass.passes);
  ledger_.move(input_, pass.instruction, Stream::ThirdInput, pass.work.inputs[2], pass.passes);
}

void Core::start_array() {
  if (array_.running || fetched_.empty()) return;
  const auto& [pass, arrival] = fetched_.front();
  if (!is_matrix(pass) || !ledger_.clock.has_come(arrival)) return;
  if (pass.opens_block && summed_.size() >= kBuffers) return;
  const BlockWork& work = pass.work;
  InstructionTime& time = ledger_.time_of(pass.instruction);
  const Access& weights = work.weights;
  // A read buffer fills while the kernel still waits for the one before.
  const double asked = weights.buffer_fills > 0 ? time.issued : time.start;
  if (!ledger_.clock.has_come(asked + weights.latency)) return;
  const double own = std::max(work.mac_cycles, work.decoder_cycles);
  begin(array_, own * pass.passes);
  array_.least_cycles = std::max(ledger_.model.memories().with_pauses(weights, own) * pass.passes,
                                 weights_.wait(weights.buffer_cycles() * pass.passes,
                                               weights.latency, asked, ledger_.clock.now));
  ledger_.move(array_, pass.instruction, Stream::Weights, work.weights, pass.passes);
  time.mac_cycles += work.mac_cycles * pass.passes;
  time.decoder_cycles += work.decoder_cycles * pass.passes;
}

/// The output unit takes a matrix kernel's block from the accumulators, and a vector kernel's from
/// the input buffers. That block stays first in them meanwhile, so no engine does two things at
/// once.
void Core::start_output() {
  if (output_.running || output_source().empty()) return;
  const auto& [pass, arrival] = output_source().front();
  if ((summed_.empty() && is_matrix(pass)) || !ledger_.clock.has_come(arrival)) return;
  begin(output_, pass.work.output_cycles * pass.blocks);
  InstructionTime& time = ledger_.time_of(pass.instruction);
  const Access& scales = pass.work.scales;
  output_.least_cycles = scales_.wait(scales.buffer_cycles() * pass.blocks, scales.latency,
                                      time.issued, ledger_.clock.now);
  ledger_.move(output_, pass.instruction, Stream::Scales, scales, pass.blocks);
  ledger_.move(output_, pass.instruction, Stream::Output, pass.work.output, pass.blocks);
  time.output_cycles += output_.own_cycles;
}

void Core::advance(double step) {
  const double now = ledger_.clock.now;
  if (finishes(input_, step)) {
    auto& [pass, arrival] = fetched_.back();
    arrival = now + pass.work.input_latency() * pass.passes;
  }
  if (finishes(array_, step)) {
    if (fetched_.front().pass.closes_block) summed_.push_back({fetched_.front().pass, now});
    fetched_.pop_front();
  }
  if (finishes(output_, step)) {
    const Pass& pass = output_source().front().pass;
    const double written = now + pass.work.output.latency;
    unwritten_.emplace_back(pass.instruction, written);
    if (pass.closes_kernel) ledger_.time_of(pass.instruction).end = written;
    output_source().pop_front();
  }
}

/// For cycles in which the kernel waits for the memory accesses of `unit`.
void Core::charge_wait(Breakdown& spent, Spent kind, const Activity& unit, double cycles) const {
  double to_banks = 0;
  if (unit.running && unit.is_held_by_bank) {
    const double waiting = &unit == &input_ ? 1 : 1 - own_share(unit);
    to_banks = cycles * std::clamp((1 - unit.cycles_alone() * unit.rate) / std::max(waiting, 1e-9),
                                   0.0, 1.0);
  }
  spent[Spent::BankConflicts] += to_banks;
  spent[kind] += cycles - to_banks;
}

void Core::charge(double cycles) {
  if (input_hold_ == Hold::Overlap) ledger_.timeline.overlap_stall_cycles += cycles;
  if (input_hold_ == Hold::LocalMemory) ledger_.timeline.local_memory_stall_cycles += cycles;
  if (kernels_.empty()) return;
  if (array_.running) {
    const Pass& pass = fetched_.front().pass;
    Breakdown& spent = ledger_.time_of(pass.instruction).spent;
    const double own = own_share(array_) * cycles;
    const double macs = std::min(pass.work.mac_cycles * pass.passes * array_.rate * cycles, own);
    spent[work_on(engine_of(pass.instruction), Spent::MacArray)] += macs;
    if (pass.work.decoder_cycles > 0) spent[Spent::WeightDecoder] += own - macs;
    return charge_wait(spent, Spent::WeightReads, array_, cycles - own);
  }
  Breakdown& spent = ledger_.time_of(kernels_.front()).spent;
  const bool has_input = !fetched_.empty() && fetched_.front().pass.instruction == kernels_.front();
  const bool lacks_input = has_input && fetched_.front().time > ledger_.clock.now;
  if (output_.running) {
    const double own = own_share(output_) * cycles;
    const bool starved = lacks_input && summed_.size() < kBuffers;
    spent[work_on(engine_of(kernels_.front()), Spent::OutputUnit)] += own;
    const bool lacks_scales = output_.least_cycles >= output_.cycles_alone();
    const Spent held = lacks_scales ? Spent::WeightReads : Spent::OutputWrites;
    charge_wait(spent, starved ? Spent::InputReads : held, starved ? input_ : output_,
                cycles - own);
  } else if (lacks_input) {
    charge_wait(spent, Spent::InputReads, input_, cycles);
  } else {
    spent[has_input   ? Spent::WeightReads
          : launched_ ? Spent::Launch
                      : Spent::OutputWrites] += cycles;
  }
}

}  // namespace tg::timing
