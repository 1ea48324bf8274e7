#pragma once

#include "compiler/options.hpp"
#include "runtime/package.hpp"

namespace tg::compiler {

class ConstantPool;

struct Branch;

/// Where a node of the model runs.
struct Assignment {
  enum class Location : uint8_t { Npu, Cpu, Application };

  Node node;
  Location device;
  std::string reason;    ///< Why it is not on the NPU.
  std::string lowering;  ///< How the NPU computes it, unless simply as it is.
  /// An If has two: for when its condition holds, and for when it does not.
  std::vector<Branch> branches;
};

struct Branch {
  Graph source;
  std::vector<Assignment> assignments;
  double cycles = 0;
};

/// Visits each of `assignments`, which are for `source`, and after an If those of its branches.
void for_each_assignment(const Graph& source, const std::vector<Assignment>& assignments,
                         const std::function<void(const Graph&, const Assignment&)>& visit);

struct Compiled {
  Package package;     ///< Has the model's inputs and outputs.
  Graph board;         ///< The part of it for the board, a node for each of its host's operators.
  Graph board_source;  ///< What `board` was compiled from, and must equal in its results.
  Graph to_board;      ///< From the model's inputs to the board's.
  std::vector<Assignment> assignments;  ///< In the order in which they run.
  Figures
      figures;  ///< With the slower branch of each If. Such a model has neither of the next two.
  std::vector<Gain> gains;
  std::vector<Point> curve;  ///< Each point is larger and faster than the one before.
  /// It gives just what the model does on the CPU in the target's arithmetic. An NPU that computes
  /// in floats sums in an order of its own.
  bool equals_cpu = false;
  Texts texts;

  bool has_npu_floats() const;
};

/// Compiles a simplified and, as far as it should run on the NPU, quantised model. The target must
/// have an NPU. Faults if the result does not fit the target's memory.
Compiled compile(const Graph& model, const Target& target, const Options& options);
/// This overload puts the constants among those of earlier programs.
Compiled compile(const Graph& model, const Target& target, const Options& options,
                 ConstantPool& constants);

}  // namespace tg::compiler
