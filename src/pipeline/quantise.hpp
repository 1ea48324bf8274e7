#pragma once

#include "formats/onnx/writer.hpp"
#include "pipeline/context.hpp"
#include "quant/policy/quantiser.hpp"
#include "target/target.hpp"

namespace tg::pipeline {

struct QuantiseOptions {
  quant::Policy policy;
  /// The format of a model file, which counts only for a target that has no format of its own.
  quant::Dialect dialect = quant::Dialect::Integer;
  /// A float model without samples is quantised on random inputs, and not refused.
  bool may_use_random_inputs = false;
  /// Quantising was asked for, so a note says if there is nothing to do.
  bool is_requested = false;
  /// The inputs are a camera's pixels, which have a scale whatever the model is.
  bool has_camera_input = false;
  /// Unless it is empty, this gets the graph before the long calibration, and may refuse it.
  std::function<void(const Graph&)> check_early;
  /// The fields from here on are those of quant::Consumer.
  bool spells_out_normalisations = false;
  quant::Test fits;
  std::function<quant::Footprint(const Graph&)> measure;
  std::function<Graph(const Graph&)> as_written;
};

/// The dialect that a graph is quantised in: the target's own, or else `otherwise`.
quant::Dialect dialect_for(const Target& target, quant::Dialect otherwise);

/// The quantiser judges against `source`. The arguments must outlive it, except for the options.
quant::Quantiser make_quantiser(const Graph& source, const Target& target,
                                const quant::SampleSets& samples, const QuantiseOptions& options,
                                const Context& context);

struct Quantised {
  Graph graph;
  /// Set if the graph was quantised on samples, or converted to another scheme.
  std::optional<quant::QuantisationSummary> summary;
  /// What else may have changed the results, such as "computing its QDQ layers in integers".
  std::vector<std::string> changes;
  /// The graph was quantised on random inputs, so its results mean nothing.
  bool is_blind = false;
};

/// Brings a legalised graph into the target's number formats. `source` is the model as it was
/// simplified. The stage follows the `decisions` of another shape, or else leaves its own there.
Quantised quantise(Graph legalised, const Graph& source, const Target& target,
                   const quant::SampleSets& samples, const QuantiseOptions& options,
                   std::optional<quant::Decisions>& decisions, Context& context);

/// The narrow types that the graph's constants were rounded for.
onnx::Storage storage_of(const Graph& graph, const Target& target,
                         const std::optional<quant::QuantisationSummary>& summary);

}  // namespace tg::pipeline
