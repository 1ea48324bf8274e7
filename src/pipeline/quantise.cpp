#include "pipeline/quantise.hpp"

#include <algorithm>
#include "backends/vendor/fitting.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "compiler/partition/assign.hpp"
#include "graph/nested.hpp"
#include "graph/ops/reshape.hpp"
#include "npu/timing/host.hpp"
#include "quant/branches.hpp"
#include "quant/diagnose/twin.hpp"
#include "quant/hybrid.hpp"
#include "quant/policy/qdq16.hpp"
#include "quant/quantise.hpp"
#include "quant/recurrent.hpp"
#include "target/constraints.hpp"

namespace tg::pipeline {
namespace {

using quant::Quantiser;

constexpr const char* kStaysInFloat =
    "the model stays in float: it has no arithmetic with an integer form";

quant::CostModel cost_model(const Target& target, const Graph& graph) {
  int64_t largest = 0;
  for (const Value& value : graph.values)
    largest = std::max(largest, value.is_constant() ? 0 : value.type.elements());
  const auto of_nodes = [&target](const Graph& draft) {
    std::vector<quant::CostModel::NodeCost> costs;
    for (const auto& [cycles, is_on_npu] : compiler::estimate_nodes(draft, target))
      costs.push_back({cycles, !is_on_npu});
    return costs;
  };
  if (!target.npu) return {of_nodes, 0, 1 / target.host.copied_bytes_per_cycle};
  return {of_nodes, timing::call_overhead_cycles(largest, largest, target),
          1 / target.constants.bytes_per_cycle};
}

/// Whether the NPU could take any layer that computes in fewer than 32 bits, as the model is.
bool has_work_for(const Graph& whole, const Npu& npu) {
  return any_node(whole, [&](const Graph& graph, const Node& node) {
    if (node.as<ops::Reshape>() || npu_obstacle(graph, node, npu)) return false;
    return graph.type(node.inputs[0]).dtype != DType::F32 &&
           graph.type(node.outputs[0]).dtype != DType::F32;
  });
}

/// Whether the graph's float arithmetic is part of a quantised or an integer model, and so needs no
/// samples: it lies between the model's own conversions, or an importer has put it in.
bool is_quantised_anyway(const Graph& graph) {
  if (quant::is_qdq16(graph)) return true;
  if (quant::has_float_layers(graph)) return false;
  if (quant::states_encodings(graph)) return true;
  if (quant::any_branch(graph, quant::has_float_layers)) return false;
  const auto is_real = [&](ValueId id) { return is_float(graph.type(id).dtype); };
  const auto is_scaled = [](const Value& value) {
    return value.type.quant && !value.is_constant();
  };
  return std::ranges::any_of(graph.values, is_scaled) ||
         (std::ranges::none_of(graph.inputs, is_real) &&
          std::ranges::none_of(graph.outputs, is_real));
}

/// Makes a QDQ model an integer one, and leaves any other as it is. Branches and 16-bit models are
/// converted only for an NPU that we compile for.
Quantised quantise_as_stated(Graph graph, bool is_for_npu) {
  std::vector<std::string> changes;
  if (is_for_npu && quant::is_qdq16(graph)) {
    graph = quant::qdq16_in_integers(graph);
    changes.emplace_back("computing its QDQ layers in symmetric int16, with 8-bit weights");
  }
  const bool in_branches = is_for_npu && quant::any_branch(graph, quant::states_encodings);
  if (in_branches || quant::states_encodings(graph)) {
    graph = quant::quantise_as_stated(graph);
    if (in_branches) quant::quantise_branches_as_stated(graph);
    changes.emplace_back("computing its QDQ layers in integers");
  }
  return {.graph = std::move(graph), .changes = std::move(changes)};
}

bool needs_samples(const Graph& graph, const QuantiseOptions& options) {
  return !is_quantised_anyway(graph) ||
         (options.has_camera_input && !quant::states_encodings(graph) && !quant::is_qdq16(graph));
}

/// What is done with a graph that still computes in floats.
enum class Method : uint8_t { Keep, Calibrate, RoundWeights, RoundFloats, UseRandomInputs };

Method method_for_vendor(const Graph& graph, const Target& target, Precision precision,
                         const QuantiseOptions& options, const Context& context) {
  if (!needs_samples(graph, options) || precision == Precision::Float32 ||
      quant::has_integer_layers(graph))
    return Method::Keep;
  if (!is_integer(precision)) return Method::RoundFloats;
  if (!options.may_use_random_inputs) {
    bad_input(
        "it is a float model, to be quantised for {}. Give --calib with typical inputs (.npy, .npz "
        "or a folder of images; a hundred or so will do), or --activations float32",
        printable(target.name));
  }
  context.note(
      "without --calib the model is quantised on random inputs; real ones may keep more in floats");
  return Method::UseRandomInputs;
}

bool computes_in_narrow_floats(const Target& target, Precision precision) {
  return target.computes_floats() && !is_integer(precision);
}

Method method_without_samples(const Graph& graph, const Target& target,
                              const QuantiseOptions& options, const Context& context) {
  const quant::Format& format = options.policy.recipe.format;
  if (target.vendor) return method_for_vendor(graph, target, format.activations, options, context);
  if (format.weight_only) return Method::RoundWeights;
  if (computes_in_narrow_floats(target, format.activations)) return Method::RoundFloats;
  if (!needs_samples(graph, options) ||
      (target.npu ? has_work_for(graph, *target.npu) : quant::has_integer_layers(graph)))
    return Method::Keep;
  if (!target.npu || !options.may_use_random_inputs) {
    const char* unless =
        target.numbers.offers(Precision::Float16) ? " without --activations float16" : "";
    bad_input(
        "it is a float model{}. Give --calib with typical inputs (.npy, .npz or a folder of "
        "images; a hundred or so will do)",
        target.npu ? fmt::format(", and {} computes in integers{}", target.name, unless) : "");
  }
  context.note(
      "without --calib the model is quantised on random inputs: sizes are close to the real ones, "
      "results are not");
  return Method::UseRandomInputs;
}

void keep_unsupported_in_float(const Graph& graph, const Target& target, Quantiser& quantiser) {
  if (!target.vendor) return;
  quantiser.keep_in_float(
      vendors::layers_to_keep_in_float(graph, *target.vendor, quantiser.recipe()));
}

}  // namespace

quant::Dialect dialect_for(const Target& target, quant::Dialect otherwise) {
  if (target.vendor) return vendors::dialect_of(*target.vendor);
  return target.npu ? quant::Dialect::Integer : otherwise;
}

Quantiser make_quantiser(const Graph& source, const Target& target,
                         const quant::SampleSets& samples, const QuantiseOptions& options,
                         const Context& context) {
  const quant::Dialect dialect = dialect_for(target, options.dialect);
  const bool has_stock_kernels = dialect == quant::Dialect::Integer && !target.npu;
  return {source,
          samples,
          options.policy,
          {.name = target.name,
           .numbers = target.numbers,
           .dialect = dialect,
           .has_stock_kernels = has_stock_kernels,
           .spells_out_normalisations = options.spells_out_normalisations,
           .takes_branches = target.has_own_npu(),
           .costs = [&target](const Graph& graph) { return cost_model(target, graph); },
           .fits = options.fits,
           .measure = options.measure,
           .as_written = options.as_written},
          {*context.pool, target.numbers.arithmetic, context.progress, has_stock_kernels}};
}

Quantised quantise(Graph legalised, const Graph& source, const Target& target,
                   const quant::SampleSets& samples, const QuantiseOptions& options,
                   std::optional<quant::Decisions>& decisions, Context& context) {
  Quantiser quantiser = make_quantiser(source, target, samples, options, context);
  const Precision precision = quantiser.recipe().format.activations;
  Quantised result = quantise_as_stated(std::move(legalised), quantiser.takes_branches());
  Graph& graph = result.graph;
  if (samples.calibration && options.check_early) options.check_early(graph);
  result.summary = quantiser.convert(graph);
  if (result.summary) {
    for (const std::string& text : quantiser.notes) context.warn(text);
    return result;
  }

  const bool has_work = quant::has_float_compute(graph) || quantiser.has_float_branches(graph);
  Method method = Method::Keep;
  if (samples.calibration &&
      (has_work || quant::has_float_recurrence(graph) || quant::is_float_model(graph))) {
    method = Method::Calibrate;
  } else if (has_work) {
    method = method_without_samples(graph, target, options, context);
  }
  if (method != Method::Keep) keep_unsupported_in_float(graph, target, quantiser);
  switch (method) {
    case Method::Keep:
      quantiser.keep();
      if (!options.is_requested || (has_work && target.vendor)) break;
      context.note(quant::is_float_model(graph)
                       ? kStaysInFloat
                       : "the model is already quantised, and keeps its scales");
      break;
    case Method::Calibrate:
      result.summary = quantiser.quantise(graph, decisions);
      if (!has_work && !target.vendor && quant::is_float_model(graph) && is_integer(precision))
        context.note(kStaysInFloat);
      break;
    case Method::RoundWeights:
      result.summary = quantiser.round_weights(graph);
      break;
    case Method::RoundFloats:
      if (precision == Precision::Float16)
        context.warn("without --calib nothing checks that the model's numbers fit float16");
      [[fallthrough]];
    case Method::UseRandomInputs:
      quantiser.quantise_blindly(graph);
      result.is_blind = true;
  }
  for (const std::string& text : quantiser.notes) context.warn(text);
  return result;
}

onnx::Storage storage_of(const Graph& graph, const Target& target,
                         const std::optional<quant::QuantisationSummary>& summary) {
  // Weights that came in four bits stay so.
  const bool has_nibbles = !target.vendor && quant::has_nibble_weights(graph);
  if (!summary) {
    const auto blocks = target.vendor ? std::nullopt : quant::find_block_weights(graph);
    return {.nibbles = has_nibbles, .block_size = blocks ? blocks->block_size : 0};
  }
  const quant::Recipe& recipe = summary->recipe;
  return {
      .nibbles = has_nibbles || recipe.format.weight_bits <= 4,
      .group_size = recipe.scheme.weights == Granularity::PerGroup ? recipe.scheme.group_size : 0,
      .bfloat16 = recipe.format.activations == Precision::BFloat16};
}

}  // namespace tg::pipeline
