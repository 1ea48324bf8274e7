#pragma once

#include "compiler/costs.hpp"
#include "compiler/options.hpp"
#include "compiler/partition/partition.hpp"

namespace tg::compiler {

struct NodeEstimate {
  double cycles;
  bool is_on_npu;
};

/// Estimates the cycles of each node by itself, on the NPU if that can take it. Any graph and any
/// target will do.
std::vector<NodeEstimate> estimate_nodes(const Graph& graph, const Target& target);

/// Estimates a node that the NPU can take. The time to fetch weights is left out, since the CPU
/// would have to read them too.
double cycles_on_npu(const Graph& board, const Uses& uses, int index, Costs& costs);

/// Decides which of a board's nodes run on the NPU: by support, then by the user's pins, then by
/// estimated cycles, which include call overhead.
class Assigner {
 public:
  /// Refuses a pin that names no layer, or that cannot be kept.
  Assigner(const Graph& board, Costs& costs, const Pins& pins);

  const Reasons& by_support() const { return obstacles_; }
  Reasons by_cost() const;
  /// Puts every node on the CPU, if the pins allow that and it takes fewer than `cycles`.
  std::optional<Reasons> cpu_alone_if_faster(double cycles) const;

 private:
  struct Estimate {
    bool is_free = false;  ///< The node may run on the CPU or on the NPU.
    double cpu_cycles = 0;
    double npu_cycles = 0;
  };

  /// A variable lies either in the arena or with the interpreter, so all its accesses run on one
  /// device. These are indices of nodes.
  struct Variable {
    std::vector<int> accesses;
    std::vector<int> neighbours;  ///< They read or give its contents.
    bool is_pinned = false;
  };

  /// Lists those that the NPU can keep, and gives the others' accesses an obstacle.
  void find_variables(const Uses& uses, bool all_on_npu);
  /// A variable goes to the NPU if a neighbour does.
  void settle_variables(std::vector<DeviceId>& devices) const;
  void pin(const char* flag, const std::string& layer, bool on_npu);
  int64_t calls(const std::vector<DeviceId>& devices) const;
  double total_cycles(const std::vector<DeviceId>& devices) const;

  const Graph& board_;
  double call_overhead_cycles_;
  Reasons obstacles_;
  std::vector<bool> is_pinned_;
  /// The estimates are by node, as are the obstacles and the pins.
  std::vector<Estimate> estimates_;
  std::vector<Variable> variables_;
};

}  // namespace tg::compiler
