#pragma once

#include "quant/precedent.hpp"
#include "report/quantisation.hpp"
#include "target/target.hpp"

namespace tg::api {

/// How a model was quantised, for its other shapes to follow.
struct Decisions {
  quant::Precedent precedent;
  report::QuantisationSummary summary;
};

/// What the options, their recipe and a target ask of the quantiser. The arguments must outlive it.
class Quantiser {
 public:
  /// The samples may be absent.
  struct Data {
    const std::optional<Samples>& calibration;
    const std::optional<Samples>& validation;
  };

  /// Refuses, as bad input, a scheme that the target lacks.
  Quantiser(const tensorglass::Options& options, const Target& target, quant::Dialect dialect,
            Data data, ThreadPool& pool);

  const quant::Recipe& recipe() const { return recipe_; }
  /// Whether the branches of an If are quantised too, as they are for an NPU that we compile for.
  bool takes_branches() const;
  bool has_float_branches(const Graph& graph) const;
  /// Unless the user's recipe names them.
  void keep_in_float(const std::vector<std::string>& layers);

  /// Needs calibration samples. A budget that cannot be met is a Fault. It follows `decisions`,
  /// which are for another shape of the model, if it can. If there are none, it leaves its own.
  report::QuantisationSummary quantise(Graph& graph, std::optional<Decisions>& decisions);
  /// On random inputs, for sizes alone.
  void quantise_blindly(Graph& graph);
  /// If an integer graph is not in the scheme that is wanted, brings it there.
  std::optional<report::QuantisationSummary> convert(Graph& graph);
  /// For an integer graph that stays as it is: notes what the target's own arithmetic costs it, and
  /// refuses a recipe for its layers.
  void keep(const Graph& graph);

  /// As quant::diagnose() and quant::diagnose_other(). Both need calibration samples.
  quant::Diagnosis diagnose(const Graph& model) const;
  quant::Diagnosis diagnose_other(Graph other, const Graph& model, const Graph& unfolded) const;
  /// Such as "validation samples".
  std::string judging_samples_name() const;

  /// For the user.
  std::vector<std::string> notes;
  /// Of what was last done to a graph.
  report::Fidelity fidelity;

 private:
  quant::Engine make_engine(const Graph& graph, quant::Recipe recipe) const;
  Samples calibrating_samples() const;
  quant::MakeEngine engines_to_diagnose(const Graph& model) const;
  Samples judging_samples() const;
  bool has_budget() const;
  std::optional<std::string> departure(const Graph& graph) const;

  const tensorglass::Options& options_;
  const Target& target_;
  quant::Dialect dialect_;
  Data data_;
  quant::Machine machine_;
  quant::Recipe recipe_;
};

}  // namespace tg::api
