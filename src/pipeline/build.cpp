#include "pipeline/build.hpp"

#include <algorithm>
#include "compiler/memory/constant_pool.hpp"
#include "graph/text.hpp"
#include "quant/branches.hpp"
#include "quant/quantise.hpp"
#include "quant/recurrent.hpp"

namespace tg::pipeline {
namespace {

/// Whether the target's own arithmetic may give other results for the graph than the CPU's.
bool has_own_arithmetic(const Graph& graph, const Target& target, bool is_compiled) {
  const auto gives_halves = [](const Graph& within, const Node& node) {
    return std::ranges::any_of(node.outputs,
                               [&](ValueId id) { return is_half(within.type(id).dtype); });
  };
  return target.numbers.arithmetic != Arithmetic{} ||
         (is_compiled && target.computes_floats() && any_node(graph, gives_halves));
}

/// Whether a QDQ model has kept its scales, so that it can also keep its rounding.
bool keeps_qdq_rounding(const Graph& source, const Quantised& quantised, const Target& target) {
  return !quantised.summary && target.numbers.arithmetic == Arithmetic{} &&
         (quant::states_encodings(source) || quant::any_branch(source, quant::states_encodings));
}

}  // namespace

Family::Family() : constants(std::make_shared<compiler::ConstantPool>()) {}

Build build(Package model, const quant::SampleSets& samples, BuildOptions options, Family& family,
            Context& context) {
  const Target& target = model.target;
  compiler::ConstantPool& constants = *family.constants;
  options.quantise.spells_out_normalisations = !options.compile;
  if (options.compile) {
    options.quantise.fits = [&](const Graph& draft) {
      return compiles_within(draft, target, *options.compile, constants);
    };
    options.quantise.measure = [&](const Graph& draft) {
      return footprint_of(draft, target, *options.compile, constants);
    };
  }

  Graph source = simplify(std::move(model.graph), options.legalise.rewriting, context);
  Legalised legalised = legalise(source, target, options.legalise, context);
  // An LSTM that is quantised here has no integer results yet that it would have to keep.
  if (options.compile) {
    options.compile->approximates_lstms =
        options.legalise.may_approximate || quant::has_float_recurrence(legalised.graph);
  }
  const Quantised quantised = options.quantises
                                  ? quantise(legalised.graph, source, target, samples,
                                             options.quantise, family.decisions, context)
                                  : Quantised{legalised.graph};
  context.dump("quantize", [&] { return to_text(quantised.graph); });
  if (options.check_quantised) options.check_quantised(quantised);
  Compilation result{.graph = quantised.graph, .rewrites = legalised.rewrites};
  if (options.compile) {
    options.compile->rounds_once = keeps_qdq_rounding(source, quantised, target);
    result =
        compile(quantised.graph, legalised.rewrites, target, *options.compile, constants, context);
  }
  Accuracy accuracy;
  if (options.quantises || !legalised.changes.empty())
    accuracy =
        judge(source, legalised, quantised, result, target, samples, options.quantise, context);

  const bool may_differ =
      quantised.summary || options.quantise.policy.compresses || !legalised.changes.empty() ||
      !quantised.changes.empty() || result.host_differs ||
      (options.quantises &&
       has_own_arithmetic(quantised.graph, target, options.compile.has_value()));
  return {
      .model = {std::move(result.graph), target},
      .compiled = std::move(result.compiled),
      .rewrites = std::move(result.rewrites),
      .source = std::move(source),
      .legalised = std::move(legalised.graph),
      .quantisation = quantised.summary && accuracy.summary ? accuracy.summary : quantised.summary,
      .accuracy = accuracy,
      .may_differ = may_differ};
}

}  // namespace tg::pipeline
