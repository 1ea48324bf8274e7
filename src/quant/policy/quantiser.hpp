#pragma once

#include "quant/budget/fallback.hpp"
#include "quant/diagnose/diagnose.hpp"
#include "quant/policy/referee.hpp"

namespace tg::quant {

/// How a model was quantised, for its other shapes to follow.
struct Decisions {
  Precedent precedent;
  QuantisationSummary summary;
};

/// Chooses the precision of each layer by a policy, and measures what that costs.
class Quantiser {
 public:
  /// Every graph is judged against `model`. The model and the samples must outlive the quantiser.
  Quantiser(const Graph& model, const SampleSets& samples, const Policy& policy, Consumer consumer,
            Machine machine);
  Quantiser(const Quantiser&) = delete;

  const Recipe& recipe() const { return recipe_; }
  bool takes_branches() const { return consumer_.takes_branches; }
  bool has_float_branches(const Graph& graph) const;
  /// Keeps these layers in float, unless the user's recipe names them.
  void keep_in_float(const std::vector<std::string>& layers);

  /// Needs calibration samples. A budget that cannot be met is a Fault. It follows `decisions`,
  /// which are for another shape of the model, if it can. If there are none, it leaves its own.
  QuantisationSummary quantise(Graph& graph, std::optional<Decisions>& decisions);
  /// For a weight-only recipe without samples: rounds the weights to the nearest.
  QuantisationSummary round_weights(Graph& graph) const;
  /// Quantises on random inputs, which gives true sizes but no true results.
  void quantise_blindly(Graph& graph);
  /// If an integer graph is not in the scheme that is wanted, brings it there.
  std::optional<QuantisationSummary> convert(Graph& graph);
  /// For an integer graph that stays as it is: refuses a recipe for its layers.
  void keep() const;
  /// Measures the graph, or what `executor` gives unless that is null. The result has the scheme of
  /// `done`, if that was done to the graph. A budget that it misses is a Fault.
  QuantisationSummary judge(const Graph& graph, cpu::Executor* executor,
                            const std::optional<QuantisationSummary>& done) const;

  /// The next two call the free functions of their names. Both need calibration samples.
  Diagnosis diagnose(const Graph& model) const;
  Diagnosis diagnose_other(Graph other, const Graph& model, const Graph& unfolded) const;
  /// Needs calibration or validation samples.
  Samples judging_samples() const;
  /// Names the samples for a report, as in "validation samples".
  std::string judging_samples_name() const;

  /// Sentences for the user.
  std::vector<std::string> notes;

 private:
  Engine make_engine(const Graph& graph, Recipe recipe, const Samples& samples) const;
  /// The engine that serves the graph best, and its build, with layers raised as the budget or a
  /// collapsed output calls for.
  std::pair<std::shared_ptr<const Engine>, Judged> quantise_anew(const Graph& graph,
                                                                 const Referee& referee);
  /// Compresses the weights of the engine's build, and gives the engine of the result.
  std::shared_ptr<const Engine> compress(Judged& judged, std::shared_ptr<const Engine> engine,
                                         const Referee& referee);
  /// Unless the user chose other weights, a model with 4-bit blocks gets 4-bit groups.
  void keep_block_weights(const Graph& graph);
  Samples calibrating_samples() const;
  MakeEngine engines_to_diagnose(const Graph& model) const;
  /// The referee judges on judging_samples() or, without any, on one input.
  Referee make_referee() const;
  std::string judged_on(const Referee& referee) const;
  std::optional<std::string> departure(const Graph& graph) const;

  const Graph& model_;
  const SampleSets& data_;
  Recipe recipe_;
  Policy::Chosen chosen_;
  Budget budget_;
  bool compresses_;
  Consumer consumer_;
  Machine machine_;
};

}  // namespace tg::quant
