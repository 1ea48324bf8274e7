// The units take a kernel as follows. docs/internals/timing.md has the memories and the
// parameters.
//
// - A kernel is launched, and then runs block by block. A block takes one pass for each group of
//   input channels and each 8x8 piece of the window, and reads its input and weights anew.
// - Some NPUs keep as many passes as their input buffer holds for the next block of the same
// pixels,
//   unless the window has several pieces.
// - The array pads pixels and channels to whole micro-blocks. 16-bit input takes twice as long,
//   and depthwise kernels use an eighth of the MACs.
// - A standard decoder gives 8 weights a cycle, so the array waits when a block has few pixels.
// - Inputs and accumulators are double-buffered. Kernels overlap as far as BLOCKDEP allows, unless
//   their banks collide.
#include "npu/timing/model.hpp"

#include <algorithm>

#include "npu/timing/engine.hpp"
#include "npu/timing/sharing.hpp"
#include "npu/timing/work.hpp"

namespace tg::timing {
namespace {

/// Blocks of one size along an axis.
struct Span {
  int64_t origin = 0;
  int64_t size = 0;
  int64_t count = 0;
};

/// The first block and the last, which edges cut short, and those between them.
std::array<Span, 3> spans(int64_t extent, int64_t block) {
  const int64_t last = (extent - 1) / block;
  return {{{0, std::min(block, extent), 1},
           {block, block, std::max<int64_t>(last - 1, 0)},
           {last * block, extent - last * block, last > 0 ? 1 : 0}}};
}

/// What a block takes in each of the three stages alone, and beside its neighbours' stages.
struct Stages {
  double input = 0;  ///< The cycles of one pass, with its latency.
  double array = 0;  ///< The cycles of one pass.
  double output = 0;
  double steady = 0;
  double turnaround = 0;  ///< Until the block after the next can have its buffers.
  double head_start = 0;  ///< What a first block gains because its weights' buffer is full.
};

Stages stages(const BlockWork& work, double passes, bool is_matrix, double cores,
              const MemorySystem& memories) {
  Activity input{.own_cycles = work.input_cycles};
  Activity array{.own_cycles = std::max(work.mac_cycles, work.decoder_cycles)};
  Activity output{.own_cycles = work.output_cycles};
  const auto add = [&](const Access& access, Activity& unit) {
    memories.add_load(access, cores, unit.load);
    if (access.banks > 0) unit.port_cycles = std::max(unit.port_cycles, access.traffic.beats);
  };
  for (const Access& access : work.inputs) add(access, input);
  add(work.weights, array);
  add(work.scales, output);
  add(work.output, output);
  input.least_cycles = work.input_buffer_cycles() - work.input_latency();
  array.least_cycles = memories.with_pauses(work.weights, array.own_cycles);
  // The first scales are read while the array works.
  output.least_cycles = work.scales.buffer_cycles() - work.scales.latency;
  const double fed = array.cycles_alone();
  Stages result{input.cycles_alone() + work.input_latency(),
                std::max(fed, work.weights.buffer_cycles()), output.cycles_alone()};
  result.head_start = std::min((result.array - fed) * passes, work.weights.latency);
  // Each of the two input buffers is filled and then used before it can be filled again.
  const double buffer_cycle = result.input + (is_matrix ? result.array : result.output);
  Activity all{
      .own_cycles = std::max({result.array * passes, result.output, buffer_cycle * passes / 2}),
      .least_cycles = std::max(work.input_buffer_cycles() * passes, work.scales.buffer_cycles())};
  for (size_t i = 0; i < all.load.size(); ++i)
    all.load[i] = (input.load[i] + array.load[i]) * passes + output.load[i];
  result.steady = all.cycles_alone();
  result.turnaround =
      std::max(passes > 1 ? 0 : buffer_cycle, result.array * passes + result.output);
  return result;
}

}  // namespace

Model::Model(const Target& target)
    : npu_(*target.npu), isa_(make_instruction_set(npu_)), memories_(target) {}

Timeline Model::run(const Program& program) const {
  return std::move(simulate({&program, 1}, *this)[0]);
}

double Model::run_together(std::span<const Program> programs) const {
  double cycles = 0;
  for (const Timeline& timeline : simulate(programs, *this))
    cycles = std::max(cycles, timeline.cycles);
  return cycles;
}

double Model::cycles_alone(const Instruction& instruction, int64_t cores) const {
  if (const auto* transfer = instruction.as<Transfer>()) {
    const Access from = memories_.access(*transfer, Direction::Read);
    const Access to = memories_.access(*transfer, Direction::Write);
    return transfer_activity(*transfer, *this).cycles_alone() + from.latency + to.latency;
  }
  const Kernel* kernel = instruction.kernel();
  if (!kernel) return 0;
  const std::unique_ptr<KernelWork> work = isa_->work(instruction, memories_);
  const auto passes = static_cast<double>(work->passes());
  const Extent& shape = kernel->output.shape;
  const Extent& block = kernel->blocking.block;
  double total = 0;
  double filling = 0;
  double draining = 0;
  double least_next = 0;
  for (const Span& y : spans(shape.height, block.height)) {
    for (const Span& x : spans(shape.width, block.width)) {
      for (const Span& c : spans(shape.channels, block.channels)) {
        const auto count = static_cast<double>(y.count * x.count * c.count);
        if (count == 0) continue;
        const BlockWork one = work->block({y.origin, x.origin, c.origin}, {y.size, x.size, c.size});
        const Stages cycles =
            stages(one, passes, instruction.as<Matrix>(), static_cast<double>(cores), memories_);
        // Filling and draining the pipeline cost what a block loses by having no neighbours.
        const double alone =
            cycles.input + cycles.array + cycles.output + one.output.latency +
            (passes - 1) * std::max(cycles.array, cycles.input - one.inputs[0].latency);
        draining = std::max(alone - cycles.steady, 0.0) / 2;
        if (total == 0) filling = draining - cycles.head_start;
        // A block at an edge may be too short to hide what is left of the one before.
        total += count * std::max(cycles.steady, least_next);
        least_next = cycles.turnaround - cycles.steady;
      }
    }
  }
  return work->launch_cycles() + filling + total + draining;
}

}  // namespace tg::timing
