#pragma once

#include "pipeline/judge.hpp"

namespace tg::pipeline {

/// What the builds for several shapes of one model share.
struct Family {
  Family();

  /// The samples and the decisions at the shape that was calibrated.
  quant::SampleSets samples;
  std::optional<quant::Decisions> decisions;
  std::shared_ptr<compiler::ConstantPool> constants;
};

struct BuildOptions {
  LegaliseOptions legalise;
  QuantiseOptions quantise;
  /// If this is false, the graph keeps its number formats, and `quantise` only says how it is
  /// judged.
  bool quantises = false;
  /// Unless it is empty, this gets the quantised model before the compiler does, and may refuse it.
  std::function<void(const Quantised&)> check_quantised;
  /// Without options for the compiler, the build ends with a graph.
  std::optional<CompileOptions> compile;
};

/// What the stages have made of a model. A file that came compiled has only the first field.
struct Build {
  /// The final graph, which `compiled` was made from if that is set.
  Package model;
  std::optional<compiler::Compiled> compiled;
  Rewrites rewrites;
  /// The model as it was simplified, and as it was legalised.
  std::optional<Graph> source;
  std::optional<Graph> legalised;
  /// The summary is set if the model was quantised on samples, or converted. It has the final
  /// figures.
  std::optional<quant::QuantisationSummary> quantisation;
  Accuracy accuracy;
  /// Some stage may have changed the model's results.
  bool may_differ = false;

  /// What runs: the compiled model, or else the graph.
  const Package& package() const { return compiled ? compiled->package : model; }
};

/// Takes a loaded model through the stages.
Build build(Package model, const quant::SampleSets& samples, BuildOptions options, Family& family,
            Context& context);

}  // namespace tg::pipeline
