#include "compiler/partition/assign.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "compiler/deployment.hpp"
#include "compiler/lower/lower.hpp"
#include "compiler/schedule/copies.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/state.hpp"
#include "npu/timing/host.hpp"
#include "target/constraints.hpp"

namespace tg::compiler {
namespace {

constexpr double kWorthACall = 1.03;

/// Whether the node reads state of which another node's lowering chooses the form.
bool reads_state_as_data(const Graph& graph, const Uses& uses, const Node& node) {
  if (accesses_variable(node)) return false;
  return std::ranges::any_of(node.inputs, [&](ValueId id) {
    return uses.producer[id] != Uses::kNoProducer &&
           graph.nodes[uses.producer[id]].as<ops::Scratch>() &&
           (!takes_state(node) || uses.readers[id].size() > 1 || uses.is_output[id]);
  });
}

bool may_wrap_around(const Graph& graph, const Node& node) {
  using enum ops::Binary::Kind;
  const auto* op = node.as<ops::Binary>();
  return op && (op->kind == Add || op->kind == Sub || op->kind == Mul) &&
         graph.type(node.outputs[0]).dtype == DType::I32;
}

Reasons obstacles_of(const Graph& graph, const Uses& uses, const Target& target) {
  Reasons reasons;
  for (const Node& node : graph.nodes) {
    auto& reason = reasons.emplace_back(cause_on_cpu(graph, uses, node, *target.npu));
    if (!reason && takes_state(node) && target.deployment && !target.deployment->traits.keeps_arena)
      reason = "this runtime keeps no state for the NPU";
    if (!reason && reads_state_as_data(graph, uses, node))
      reason = "it reads another layer's state, which only the CPU can";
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
  const Reasons obstacles = target.npu ? obstacles_of(graph, uses, target) : Reasons();
  std::vector<NodeEstimate> estimates;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (costs && !obstacles[index]) {
      estimates.push_back({cycles_on_npu(graph, uses, index, *costs), true});
    } else {
      // The host's integer rates are for 8-bit operands, so int16 takes twice as long.
      const bool is_wide = !target.host.kernels && !node.inputs.empty() &&
                           graph.type(node.inputs[0]).dtype == DType::I16;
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
  obstacles_ = obstacles_of(board, uses, target);
  for (const std::string& layer : pins.on_cpu) pin("--on-cpu", layer, false);
  for (const std::string& layer : pins.on_npu) pin("--on-npu", layer, true);
  for (const auto& engine : costs.units().engines) pin("--engine", engine.first, true);
  for (const auto& split : costs.units().splits) pin("--split", split.first, true);
  find_variables(uses, pins.all_on_npu);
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
      else if (takes_state(node))
        estimate.npu_cycles = cycles_on_npu(board, uses, index, costs);
      if (estimate.is_free && may_wrap_around(board, node))
        obstacles_[index] =
            "an overflow wraps here and saturates on the NPU; --on-npu overrides this";
    }
  }
  // The arena is about as large as the largest tensor.
  call_overhead_cycles_ = timing::call_overhead_cycles(largest_tensor, largest_tensor, target);
}

void Assigner::find_variables(const Uses& uses, bool all_on_npu) {
  for (const Node& scratch : board_.nodes) {
    if (!is_variable(scratch)) continue;
    Variable variable{uses.readers[scratch.outputs[0]]};
    std::optional<std::string> obstacle;
    if (!starts_by_default(board_, scratch))
      obstacle =
          "state on the NPU starts as its zero point, or as 0 unless it is int8, and this does not";
    for (const int index : variable.accesses) {
      const Node& access = board_.nodes[index];
      if (!obstacle) obstacle = obstacles_[index];
      variable.is_pinned |= is_pinned_[index] || all_on_npu;
      if (access.as<ops::ReadState>())
        std::ranges::copy(uses.readers[access.outputs[0]], std::back_inserter(variable.neighbours));
      if (access.as<ops::WriteState>() && uses.producer[access.inputs[1]] != Uses::kNoProducer)
        variable.neighbours.push_back(uses.producer[access.inputs[1]]);
    }
    for (const int index : variable.accesses) {
      if (!obstacles_[index]) obstacles_[index] = obstacle;
    }
    if (!obstacle) variables_.push_back(std::move(variable));
  }
}

void Assigner::settle_variables(std::vector<DeviceId>& devices) const {
  for (const auto& [accesses, neighbours, is_pinned] : variables_) {
    const auto is_on_npu = [&](int index) {
      return devices[index] == kNpu && !accesses_variable(board_.nodes[index]);
    };
    const DeviceId device = is_pinned || std::ranges::any_of(neighbours, is_on_npu) ? kNpu : kHost;
    for (const int index : accesses) devices[index] = device;
  }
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
  settle_variables(devices);
  double least = total_cycles(devices);
  const double at_first = least;
  const bool has_state_in_one_call = !variables_.empty() && calls(devices) == 1;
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
    settle_variables(moved);
    const double cycles = total_cycles(moved);
    // A further call also ends fusion and prefetching, which no estimate here sees.
    // Beside state in the arena, the first layer on the CPU can need another that holds the arena.
    const bool costs_more =
        calls(moved) > calls(devices) || (has_state_in_one_call && least == at_first);
    if (cycles * (costs_more ? kWorthACall : 1) >= least) return false;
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
  for (const Variable& variable : variables_) {
    for (const int index : variable.accesses) {
      reasons[index].reset();
      if (devices[index] == kHost) reasons[index] = "the layers that use this state run on the CPU";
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
