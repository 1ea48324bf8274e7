#include "pipeline/compile.hpp"

#include "compiler/deployment.hpp"
#include "compiler/memory/constant_pool.hpp"
#include "npu/program/text.hpp"
#include "quant/policy/rounding.hpp"
#include "quant/store_bfloat16.hpp"
#include "runtime/npu_call.hpp"

namespace tg::pipeline {
namespace {

void store_narrow_floats(Graph& graph, const Target& target) {
  if (target.computes_floats()) quant::store_bfloat16(graph);
}

compiler::Compiled run_planner(const Graph& graph, const Target& target,
                               const CompileOptions& options, compiler::ConstantPool& constants,
                               std::vector<std::string>& warnings) {
  return options.planner ? options.planner(graph, target, options.planning, constants, warnings)
                         : compiler::compile(graph, target, options.planning, constants);
}

/// Leaves the constants as they are, and makes no further searches.
compiler::Compiled compile_on_trial(Graph graph, const Target& target, CompileOptions options,
                                    compiler::ConstantPool constants) {
  options.planning.finds_curve = options.planning.finds_gains = false;
  fit_to_host(graph, target, options.host());
  store_narrow_floats(graph, target);
  return compiler::compile(graph, target, options.planning, constants);
}

}  // namespace

Compilation compile(Graph graph, Rewrites earlier, const Target& target,
                    const CompileOptions& options, compiler::ConstantPool& constants,
                    Context& context) {
  Compilation result{.graph = std::move(graph), .rewrites = std::move(earlier)};
  for (const legalise::Applied& applied : fit_to_host(result.graph, target, options.host())) {
    add_rewrite(result.rewrites, applied);
    result.host_differs |= !applied.rule->is_exact;
  }
  if (options.rounds_once) quant::round_once(result.graph, *target.npu);
  store_narrow_floats(result.graph, target);
  try {
    std::vector<std::string> warnings;
    const compiler::ConstantPool before = constants;
    do {
      constants = before;
      warnings.clear();
      result.compiled = run_planner(result.graph, target, options, constants, warnings);
    } while (quant::round_twice_on_cpu(result.graph, result.compiled->board));
    const compiler::Compiled& compiled = *result.compiled;
    context.dump("lower", [&] { return compiled.texts.lowered; });
    context.dump("schedule", [&] { return compiled.texts.scheduled; });
    context.dump("encode", [&] { return to_text(decode_calls(compiled.package)); });
    for (std::string& warning : warnings) context.warn(std::move(warning));
  } catch (const Error& error) {
    if (!options.may_fail || error.kind() != ErrorKind::Unsupported) throw;
    context.warnings.push_back(fmt::format(
        "it does not compile, so the layers that the NPU could take are those without a reason: {}",
        error.what()));
  }
  return result;
}

compiler::Compiled compile_with_on_cpu(const Graph& graph, const std::vector<std::string>& layers,
                                       const Target& target, CompileOptions options,
                                       compiler::ConstantPool& constants) {
  compiler::Options& planning = options.planning;
  planning.finds_curve = planning.finds_gains = false;
  planning.pins.on_cpu.insert(planning.pins.on_cpu.end(), layers.begin(), layers.end());
  for (const std::string& layer : layers) {
    std::erase(planning.pins.on_npu, layer);
    planning.units.engines.erase(layer);
    planning.units.splits.erase(layer);
  }
  // The warnings are dropped, since this plan is bound to lack some of a contract's tensors.
  std::vector<std::string> unheard;
  return run_planner(graph, target, options, constants, unheard);
}

bool compiles_within(Graph graph, const Target& target, const CompileOptions& options,
                     const compiler::ConstantPool& constants) try {
  const Graph board = compile_on_trial(std::move(graph), target, options, constants).board;
  return board_obstacles(board, target, options.own_kernels).empty();
} catch (const Error& error) {
  if (error.kind() == ErrorKind::Internal) throw;
  return false;
}

quant::Footprint footprint_of(const Graph& graph, Target target, CompileOptions options,
                              const compiler::ConstantPool& constants) {
  const auto measure = [&](bool fits) {
    const compiler::Compiled compiled = compile_on_trial(graph, target, options, constants);
    return quant::Footprint{target.deployment->stored_bytes(compiled.board),
                            compiled.figures.cycles, fits};
  };
  try {
    return measure(true);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Fault) throw;
  }
  options.planning.flash_bytes.reset();
  target.constants.size_bytes.reset();
  return measure(false);
}

}  // namespace tg::pipeline
