#include "runtime/lane.hpp"

#include "base/poll.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/loop.hpp"
#include "graph/ops/scratch.hpp"
#include "npu/timing/host.hpp"
#include "npu/timing/iterations.hpp"
#include "runtime/cpu_setup.hpp"
#include "runtime/npu_call.hpp"
#include "target/firmware.hpp"

namespace tg::runtime {
namespace {

/// A device reports the host's time for its own calls, and a sub-graph's nodes are counted
/// separately.
double host_cycles(const Graph& graph, const Node& node, const Target& target) {
  if (node.as<ops::Delegate>() || node.as<ops::Scratch>()) return 0;
  if (node.as<ops::Loop>())
    return target.host.operator_cycles * target.clock_hz() / target.host.clock_hz;
  return timing::host_cost(graph, node, target).cycles;
}

}  // namespace

Usage host_usage(const Target& target, double cycles) {
  const double seconds = cycles / target.clock_hz();
  const double assumed =
      (target.firmware ? target.firmware->thermal : Thermal()).assumed_host_milliwatts;
  return {
      .host_seconds = seconds,
      .joules = seconds * (target.host.milliwatts > 0 ? target.host.milliwatts : assumed) / 1e3};
}

Lane::Lane(const Target& target, std::span<const std::shared_ptr<Accelerator>> devices, int threads,
           HostClock::Steady::time_point opened)
    : target_(target), pool_(threads), readings_(devices.size()), host_clock_(opened) {
  for (const std::shared_ptr<Accelerator>& device : devices) {
    Clock* clock = channels_.emplace_back(device->open(flight_))->clock();
    if (clock && clock_ == &host_clock_) clock_ = clock;
  }
}

std::unique_ptr<cpu::Executor> Lane::load(const Plan& plan) {
  const CpuSetup setup = cpu_setup(plan, target_);
  const auto provider = [&](const Graph& graph, const Node& node) {
    for (const std::unique_ptr<Channel>& channel : channels_) {
      if (cpu::Step step = channel->step_for(graph, node)) return step;
    }
    return setup.steps ? setup.steps(graph, node) : cpu::Step();
  };
  Graph graph = plan.graph;
  unplace_fast_scratch(graph);
  return std::make_unique<cpu::Executor>(std::move(graph), workspace_, provider, setup.plan,
                                         kernels::active_kernels(), static_cast<Watcher*>(this));
}

GraphUsage Lane::estimate(const Graph& graph) {
  GraphUsage all{{}, std::vector<Usage>(channels_.size())};
  for (const Node& node : graph.nodes) {
    all.total.add(host_usage(target_, host_cycles(graph, node, target_)));
    for (size_t device = 0; device < channels_.size(); ++device) {
      const Usage usage = channels_[device]->usage(graph, node).value_or(Usage());
      all.total.add(usage);
      all.by_device[device].add(usage);
    }
    GraphUsage longest;
    for (const Subgraph& inner : subgraphs(*node.op)) {
      GraphUsage usage = estimate(*inner);
      if (usage.total.seconds() > longest.total.seconds()) longest = std::move(usage);
    }
    const auto times = static_cast<double>(
        node.as<ops::Loop>() ? timing::loop_iterations(graph, node).value_or(1) : 1);
    all.total.add(longest.total, times);
    for (size_t device = 0; device < longest.by_device.size(); ++device)
      all.by_device[device].add(longest.by_device[device], times);
  }
  return all;
}

Flight& Lane::begin(const tensorglass::RunLimits& limits) {
  start_ = clock_->now();
  flight_ = {{.is_simulated = clock_->is_simulated(), .start_ms = to_ms(start_)},
             limits.deadline_ms ? std::min(start_ + from_ms(*limits.deadline_ms), kNever) : kNever,
             limits.cancelled};
  return flight_;
}

Conditions Lane::conditions() {
  for (size_t device = 0; device < channels_.size(); ++device)
    channels_[device]->read(readings_[device] = {});
  return {readings_};
}

Inference Lane::end() {
  const Nanoseconds now = clock_->now();
  Inference& record = flight_.record;
  if (record.outcome == Outcome::Done && now > flight_.deadline) record.outcome = Outcome::Late;
  record.latency_ms = to_ms(now - start_);
  record.cpu_ms =
      std::max(record.latency_ms - record.queue_ms - record.dispatch_ms - record.load_ms -
                   record.compute_ms - record.store_ms - record.notify_ms - record.recovery_ms,
               0.0);
  for (const std::unique_ptr<Channel>& channel : channels_) channel->read(record);
  return record;
}

double Lane::cost(const Graph& graph, const Node& node) const {
  return clock_->is_simulated() ? host_cycles(graph, node, target_) / target_.clock_hz() : 0;
}

bool Lane::allows_stage(double seconds) {
  poll_caller();
  Outcome& outcome = flight_.record.outcome;
  if (outcome != Outcome::Done) return false;
  const Nanoseconds work = from_seconds(seconds);
  if (flight_.cancelled && *flight_.cancelled) {
    outcome = Outcome::Cancelled;
  } else if (flight_.deadline < kNever && clock_->earliest() + work > flight_.deadline) {
    outcome = Outcome::Late;
  } else {
    clock_->spend(work);
  }
  return outcome == Outcome::Done;
}

}  // namespace tg::runtime
