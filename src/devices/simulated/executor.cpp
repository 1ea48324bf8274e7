#include "devices/simulated/executor.hpp"

#include "base/error.hpp"
#include "devices/simulated/npu_client.hpp"
#include "graph/nested.hpp"
#include "graph/ops/delegate.hpp"
#include "runtime/session.hpp"

namespace tg {
namespace {

/// A device with one client, which all steps of an executor share.
struct PrivateDevice {
  PrivateDevice(const Target& target, int threads)
      : board(std::make_shared<runtime::Board>(target, tensorglass::DriverOptions{.retries = 0},
                                               threads)),
        client(board, *target.npu, {}),
        channel(client.open(flight)) {
    hardware().skip_timing();
    channel->clock()->enter();
  }

  /// No other thread has the board, so it needs no lock.
  sim::SimulatedNpu& hardware() const {
    return *board->with_hardware([](runtime::Board::Hardware& all) { return &all.device; });
  }

  std::shared_ptr<runtime::Board> board;
  runtime::NpuClient client;
  runtime::Flight flight;
  std::unique_ptr<runtime::Channel> channel;
};

/// `named` is the simulator's program with the names of its layers.
sim::SimulatedNpu::Runner runner_for(Program named, const SimulationOptions& options) {
  if (options.watch) {
    return [named = std::move(named), watch = options.watch](sim::Simulator& simulator,
                                                             const sim::Regions& regions) {
      Bytes dense;
      for (size_t index = 0; index < named.instructions.size(); ++index) {
        simulator.run(regions, index, index + 1);
        const Kernel* kernel = named.instructions[index].kernel();
        if (!writes_output(named.instructions[index]) || kernel->output.region == region::kLocal)
          continue;
        sim::gather(regions, kernel->output.stored(), dense);
        watch(named, named.instructions[index], dense);
      }
    };
  }
  if (!options.shuffle_seed) return {};
  return [random = std::mt19937_64(*options.shuffle_seed)](sim::Simulator& simulator,
                                                           const sim::Regions& regions) mutable {
    simulator.run_shuffled(regions, random);
  };
}

/// The device outlives the channel's step, as that requires.
struct DeviceStep {
  void operator()(cpu::Buffers inputs, cpu::Buffers outputs) {
    device->hardware().run_with(runner ? &runner : nullptr);
    device->flight = {};
    step(inputs, outputs);
    if (device->flight.record.outcome == tensorglass::Outcome::Done) return;
    device->hardware().rethrow_failure();
    fault("{}", runtime::failure_text(device->flight.record));
  }

  std::shared_ptr<PrivateDevice> device;
  cpu::Step step;
  sim::SimulatedNpu::Runner runner;
};

}  // namespace

cpu::Executor make_executor(Package package, ThreadPool& pool, const SimulationOptions& options) {
  if (!package.has_npu_calls()) return {std::move(package.graph), pool};
  check_calls(package.graph, package.target, options.checks);
  // Results do not depend on the firmware, so none of its faults are to stop them.
  package.target.firmware = std::make_shared<Firmware>();
  const auto device = std::make_shared<PrivateDevice>(package.target, pool.size());
  unplace_fast_scratch(package.graph);
  return cpu::Executor(std::move(package.graph), pool, [&](const Graph& own, const Node& node) {
    cpu::Step step = device->channel->step_for(own, node);
    if (!step) return step;
    Program named = options.watch ? decode_call(own, node, package.target) : Program();
    return cpu::Step(DeviceStep{device, std::move(step), runner_for(std::move(named), options)});
  });
}

}  // namespace tg
