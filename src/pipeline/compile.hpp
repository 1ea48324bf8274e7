#pragma once

#include "compiler/compile.hpp"
#include "pipeline/graph_stages.hpp"
#include "pipeline/host.hpp"
#include "quant/policy/summary.hpp"

namespace tg::pipeline {

struct CompileOptions {
  /// Takes the place of compiler::compile(), and may add warnings.
  using Planner =
      std::function<compiler::Compiled(const Graph&, const Target&, compiler::Options,
                                       compiler::ConstantPool&, std::vector<std::string>&)>;

  compiler::Options planning;
  std::vector<std::string> own_kernels;
  /// Set if the plan must keep a tensor contract.
  Planner planner;
  /// The layers on the NPU round a rescaled number once, as those of a QDQ model do.
  bool rounds_once = false;
  /// A model that the compiler does not support gives a warning and no program.
  bool may_fail = false;
  bool approximates_lstms = false;  ///< See HostOptions.

  HostOptions host() const { return {planning.pins.on_cpu, own_kernels, approximates_lstms}; }
};

struct Compilation {
  /// What was compiled: the quantised graph, as it was fitted to the NPU and to the board's CPU.
  Graph graph;
  std::optional<compiler::Compiled> compiled;
  Rewrites rewrites;
  /// The board's CPU gives other results than the quantised graph.
  bool host_differs = false;
};

/// Partitions, lowers, schedules, allocates and encodes a quantised graph for the target's NPU. Its
/// constants join those of earlier programs in `constants`. The result's rewrites add to `earlier`.
Compilation compile(Graph graph, Rewrites earlier, const Target& target,
                    const CompileOptions& options, compiler::ConstantPool& constants,
                    Context& context);

/// Compiles the graph of a Compilation once more, with these layers on the CPU too.
compiler::Compiled compile_with_on_cpu(const Graph& graph, const std::vector<std::string>& layers,
                                       const Target& target, CompileOptions options,
                                       compiler::ConstantPool& constants);

/// Whether a quantised graph compiles within the caps and the pins, and the board can run it.
bool compiles_within(Graph graph, const Target& target, const CompileOptions& options,
                     const compiler::ConstantPool& constants);

/// What a quantised graph takes. If it does not compile within the cap on flash, that is lifted.
quant::Footprint footprint_of(const Graph& graph, Target target, CompileOptions options,
                              const compiler::ConstantPool& constants);

}  // namespace tg::pipeline
