#include "compiler/partition/assign.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "compiler/deployment.hpp"
#include "compiler/lower/lower.hpp"
#include "compiler/schedule/copies.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/scratch.hpp"
#include "npu/timing/host.hpp"
#include "target/constraints.hpp"

namespace tg::compiler {
namespace {

constexpr double kWorthACall = 1.03;

Reasons obstacles_of(const Graph& graph, const Uses& uses, const Npu& npu) {
  Reasons reasons;
  for (const Node& node : graph.nodes) {
    auto& reason = reasons.emplace_back(cause_on_cpu(graph, uses, node, npu));
    for (const ValueId id : node.inputs) {
      const bool is_state = uses.producer[id] != Uses::kNoProducer &&
                            graph.nodes[uses.producer[id]].as<ops::Scratch>();
      if (!reason && is_state)
        reason = "it reads state, which the interpreter keeps outside the NPU's arena";
    }
  }
  return reasons;
}

}  // namespace

double cycles_on_npu(const Graph& board, const Uses& uses, int index, Costs& costs) {
  Buffers buffers;
  Step step;
  lower({board, uses, costs, {}, buffers, step}, {&index, 1});
  const Node& node = board.nodes[index];
  // Neighbouring kernels mostly absorb these copies and lookup tables.
  const bool may_vanish = node.as<ops::Concat>() || step.tasks.size() == 1;
  double cycles = 0;
  for (const Task& task : step.tasks) {
    const bool is_whole_pixels = task.output().shape.channels >= kBrickChannels / 2;
    if (!may_vanish || !is_whole_pixels || !as_copy(task))
      cycles += costs.cycles_at_best(task, buffers);
  }
  return cycles;
}

std::vector<NodeEstimate> estimate_nodes(const Graph& graph, const Target& target) {
  const Uses uses(graph);
  std::optional<Costs> costs;
  if (target.npu) costs.emplace(target);
  const Reasons obstacles = target.npu ? obstacles_of(graph, uses, *target.npu) : Reasons();
  std::vector<NodeEstimate> estimates;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (costs && !obstacles[index]) {
      estimates.push_back({cycles_on_npu(graph, uses, index, *costs), true});
    } else {
      // The host's integer rates are for 8-bit operands, so int16 takes twice as long.
      const bool is_wide = !node.inputs.empty() && graph.type(node.inputs[0]).dtype == DType::I16;
      estimates.push_back(
          {timing::host_cost(graph, node, target).cycles * (is_wide ? 2 : 1), false});
    }
  }
  return estimates;
}

Assigner::Assigner(const Graph& board, Costs& costs, const Pins& pins)
    : board_(board), is_pinned_(board.nodes.size(), false), estimates_(board.nodes.size()) {
  const Target& target = costs.target();
  const Uses uses(board);
  obstacles_ = obstacles_of(board, uses, *target.npu);
  for (const std::string& layer : pins.on_cpu) pin("--on-cpu", layer, false);
  for (const std::string& layer : pins.on_npu) pin("--on-npu", layer, true);
  for (const auto& engine : costs.units().engines) pin("--engine", engine.first, true);
  for (const auto& split : costs.units().splits) pin("--split", split.first, true);
  int64_t largest_tensor = 0;
  for (int index = 0; index < std::ssize(board.nodes); ++index) {
    const Node& node = board.nodes[index];
    Estimate& estimate = estimates_[index];
    if (node.as<ops::Scratch>()) continue;
    for (const ValueId id : node.outputs)
      largest_tensor = std::max(largest_tensor, board.type(id).bytes());
    if (obstacles_[index]) {
      estimate.cpu_cycles = timing::host_cost(board, node, target).cycles;
    } else if (!is_pinned_[index] && !pins.all_on_npu) {
      if (const std::optional<double> cycles = target.deployment->host_cycles(board, node, target))
        estimate = {true, *cycles, cycles_on_npu(board, uses, index, costs)};
    }
  }
  // The arena is about as large as the largest tensor.
  call_overhead_cycles_ = timing::call_overhead_cycles(largest_tensor, largest_tensor, target);
}

void Assigner::pin(const char* flag, const std::string& layer, bool on_npu) {
  bool is_known = false;
  for (size_t index = 0; index < board_.nodes.size(); ++index) {
    if (std::ranges::count(board_.nodes[index].sources, layer) == 0) continue;
    is_known = true;
    std::optional<std::string>& obstacle = obstacles_[index];
    if (on_npu && obstacle && is_pinned_[index])
      bad_input("{} {}: --on-cpu names the same layer, or one folded into it", flag, quote(layer));
    if (on_npu && obstacle) unsupported("{} {}: {}", flag, quote(layer), *obstacle);
    if (!on_npu && !obstacle) obstacle = "--on-cpu names it";
    is_pinned_[index] = true;
  }
  if (!is_known) {
    std::vector<std::string> known;
    for (const Node& node : board_.nodes) known.push_back(node.layer());
    bad_input("{} {}: the board runs no such layer (`tensorglass inspect` lists them){}", flag,
              quote(layer), suggestion(layer, known));
  }
}

double Assigner::total_cycles(const std::vector<DeviceId>& devices) const {
  double cycles = 0;
  for (size_t index = 0; index < devices.size(); ++index)
    cycles += devices[index] == kNpu ? estimates_[index].npu_cycles : estimates_[index].cpu_cycles;
  return cycles + call_overhead_cycles_ * static_cast<double>(calls(devices));
}

int64_t Assigner::calls(const std::vector<DeviceId>& devices) const {
  return std::ranges::count_if(partition(board_, devices), &Partition::is_delegated);
}

/// A greedy search. It starts with everything on the NPU, and moves whole calls, runs of nodes and
/// single nodes to the CPU while that saves cycles.
Reasons Assigner::by_cost() const {
  Reasons reasons = obstacles_;
  std::vector<DeviceId> devices = devices_by({&reasons, 1});
  double least = total_cycles(devices);
  // Each try looks at the whole graph.
  int64_t tries_left = 20'000'000 / (std::ssize(devices) + 1);
  const auto try_moving = [&](std::span<const int> nodes, const char* reason) {
    double cpu = 0;
    double npu = 0;
    for (const int index : nodes) {
      if (!estimates_[index].is_free || devices[index] == kHost) return false;
      cpu += estimates_[index].cpu_cycles;
      npu += estimates_[index].npu_cycles;
    }
    if (cpu >= npu + call_overhead_cycles_ || --tries_left < 0) return false;
    std::vector<DeviceId> moved = devices;
    for (const int index : nodes) moved[index] = kHost;
    const double cycles = total_cycles(moved);
    // A further call also ends fusion and prefetching, which no estimate here sees.
    if (cycles * (calls(moved) > calls(devices) ? kWorthACall : 1) >= least) return false;
    least = cycles;
    devices = std::move(moved);
    for (const int index : nodes) {
      reasons[index] = fmt::format(fmt::runtime(reason), cpu, npu, call_overhead_cycles_) +
                       "; --on-npu overrides this";
    }
    return true;
  };
  constexpr size_t kLongestRun = 4;
  for (bool has_moved = true; std::exchange(has_moved, false);) {
    for (const Partition& part : partition(board_, devices)) {
      if (!part.is_delegated()) continue;
      const std::span<const int> nodes = part.nodes;
      has_moved |=
          try_moving(nodes,
                     "it is not worth a call to the NPU: with its neighbours it takes an "
                     "estimated {:.0f} cycles here, and {:.0f} there after a call overhead of "
                     "{:.0f}");
      for (size_t count = 1; count <= kLongestRun; ++count) {
        for (size_t first = 0; first + count <= nodes.size(); ++first) {
          has_moved |= try_moving(
              nodes.subspan(first, count),
              count == 1 ? "it takes an estimated {:.0f} cycles here, and {:.0f} on the NPU, where "
                           "each call takes {:.0f} more"
                         : "with its neighbours it takes an estimated {:.0f} cycles here, and "
                           "{:.0f} on the NPU, where each call takes {:.0f} more");
        }
      }
    }
  }
  return reasons;
}

std::optional<Reasons> Assigner::cpu_alone_if_faster(double cycles) const {
  Reasons reasons = obstacles_;
  const double on_cpu = total_cycles(std::vector(reasons.size(), kHost));
  for (size_t index = 0; index < reasons.size(); ++index) {
    if (reasons[index]) continue;
    if (!estimates_[index].is_free) return std::nullopt;
    reasons[index] = fmt::format(
        "the whole model takes an estimated {:.0f} cycles here, and {:.0f} with the NPU; --on-npu "
        "overrides this",
        on_cpu, cycles);
  }
  return on_cpu < cycles ? std::optional(std::move(reasons)) : std::nullopt;
}

}  // namespace tg::compiler
