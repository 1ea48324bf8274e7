#pragma once

#include "api/referee.hpp"
#include "quant/budget/fallback.hpp"
#include "report/quantisation.hpp"
#include "target/target.hpp"

namespace tg::api {

/// How a model was quantised, for its other shapes to follow.
struct Decisions {
  quant::Precedent precedent;
  report::QuantisationSummary summary;
};

using Judged = std::pair<Graph, report::QuantisationSummary>;

/// What the options, their recipe and a target ask of the quantiser. The arguments must outlive it.
class Quantiser {
 public:
  /// The samples may be absent.
  struct Data {
    const std::optional<Samples>& calibration;
    const std::optional<Samples>& validation;
    /// What the command runs. Without the other two, a loss is measured on its first sample.
    const std::optional<Samples>& input;
  };

  /// Refuses, as bad input, a scheme that the target lacks.
  Quantiser(const tensorglass::Options& options, const Target& target, quant::Dialect dialect,
            Data data, ThreadPool& pool);

  const quant::Recipe& recipe() const { return recipe_; }
  /// Comes before anything is quantised or judged. All graphs are held against `model`, which must
  /// outlive it, and in the form that `as_written` gives unless that is empty.
  void judge_against(const Graph& model, AsWritten as_written);
  /// The result is for a standard model file, which has no operator for normalisations.
  void spell_out_normalisations() { numbers_.has_normalise = false; }
  /// Layers are raised only as far as `fits` allows.
  void keep_within(quant::Test fits) { fits_ = std::move(fits); }
  /// Whether the branches of an If are quantised too, as they are for an NPU that we compile for.
  bool takes_branches() const;
  bool has_float_branches(const Graph& graph) const;
  /// Unless the user's recipe names them.
  void keep_in_float(const std::vector<std::string>& layers);

  /// Needs calibration samples. A budget that cannot be met is a Fault. It follows `decisions`,
  /// which are for another shape of the model, if it can. If there are none, it leaves its own.
  report::QuantisationSummary quantise(Graph& graph, std::optional<Decisions>& decisions);
  /// For a weight-only recipe without samples: rounds the weights to the nearest.
  report::QuantisationSummary round_weights(Graph& graph) const;
  /// On random inputs, for sizes alone.
  void quantise_blindly(Graph& graph);
  /// If an integer graph is not in the scheme that is wanted, brings it there.
  std::optional<report::QuantisationSummary> convert(Graph& graph);
  /// For an integer graph that stays as it is: refuses a recipe for its layers.
  void keep() const;
  bool is_blind() const { return is_blind_; }
  /// Measures the graph, or what `run` gives unless that is empty. The result has the scheme of
  /// `done`, if that was done to the graph. A budget that it misses is a Fault.
  report::QuantisationSummary judge(const Graph& graph, const RunModel& run,
                                    const std::optional<report::QuantisationSummary>& done) const;

  /// As quant::diagnose() and quant::diagnose_other(). Both need calibration samples.
  quant::Diagnosis diagnose(const Graph& model) const;
  quant::Diagnosis diagnose_other(Graph other, const Graph& model, const Graph& unfolded) const;
  /// Needs calibration or validation samples.
  Samples judging_samples() const;
  /// Such as "validation samples".
  std::string judging_samples_name() const;

  /// For the user.
  std::vector<std::string> notes;

 private:
  quant::Engine make_engine(const Graph& graph, quant::Recipe recipe) const;
  /// The engine that serves the graph best, and its build, with layers raised as the budget or a
  /// collapsed output calls for.
  std::pair<std::shared_ptr<const quant::Engine>, Judged> quantise_anew(const Graph& graph,
                                                                        const Referee& referee);
  /// Unless the user chose other weights, a model with 4-bit blocks gets 4-bit groups.
  void keep_block_weights(const Graph& graph);
  Samples calibrating_samples() const;
  quant::MakeEngine engines_to_diagnose(const Graph& model) const;
  /// On judging_samples() or, without any, on one input.
  Referee make_referee() const;
  std::string judged_on(const Referee& referee) const;
  bool has_budget() const;
  std::optional<std::string> departure(const Graph& graph) const;

  const tensorglass::Options& options_;
  const Target& target_;
  Numbers numbers_;
  quant::Dialect dialect_;
  Data data_;
  quant::Machine machine_;
  quant::Recipe recipe_;
  const Graph* model_ = nullptr;
  AsWritten as_written_;
  quant::Test fits_;
  bool is_blind_ = false;
};

}  // namespace tg::api
