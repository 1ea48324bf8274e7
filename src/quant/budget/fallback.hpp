#pragma once

#include "quant/budget/budget.hpp"

// The quantiser's check of its own result, at the model's outputs.
namespace tg::quant {

/// An output below this SQNR has collapsed.
inline constexpr double kCollapsedDb = 15;

/// Measures graphs against a model on two sets of samples. Those held apart show a fit that follows
/// the calibration samples too closely, and the calibration samples, being more, show rare values.
class Jury {
 public:
  /// The SQNR of the worst output, on each set.
  using Scores = std::vector<double>;
  /// The form in which a graph will run.
  using Form = std::function<Graph(const Graph&)>;

  /// `apart` are samples that the engines do not get; without them it takes the ones that they
  /// spare. It uses as many as a fixed amount of work allows. `form` may be empty. The model and
  /// the machine must outlive it.
  Jury(const Graph& model, const Samples& calibration, const std::optional<Samples>& apart,
       Form form, const Machine& machine);

  Scores score(const Graph& graph) const;
  /// Of `one` over `other`, in dB: the lesser of the two sets' leads, or their mean if the second
  /// set is only the few spared samples. On samples that the ranges were set to hold, `one` is
  /// credited with `headroom_db`.
  double lead(const Scores& one, const Scores& other, double headroom_db) const;
  /// The SQNR of the engine's recipe on calibration samples that it was not given, by
  /// cross-validation. Nothing if the jury has such samples anyway, or too few to spare any.
  std::optional<double> cross_validate(const Engine& engine) const;
  /// Whether the scores are those of signals. The SQNR of indices, and of what they select, is low
  /// as soon as two near ties change places, so they count only where there is nothing else.
  bool judges_signals() const { return judges_signals_; }

 private:
  double score(const Graph& formed, const Samples& samples) const;

  const Graph& model_;
  std::vector<Samples> sets_;
  Form form_;
  const Machine& machine_;
  std::vector<bool> is_signal_;  ///< By output.
  bool judges_signals_;
  bool has_fresh_samples_;
};

/// An engine, the build of its own recipe, and how that scores.
struct Candidate {
  std::shared_ptr<const Engine> engine;
  Graph graph;
  Jury::Scores scores;

  /// The SQNR of the mean noise over the sets.
  double sqnr_db() const;
};

struct ChosenMethods {
  Candidate best;
  /// For the user, if it is not the recipe that was asked for.
  std::optional<std::string> note;
};

/// Builds `recipe`, and holds it against quick builds with min-max ranges, with and without
/// equalisation. Only if one of those wins, or it has collapsed, are the rivals tuned too. The
/// result does not clearly trail the plain recipe, by Jury::lead(). Ranges other than Measured are
/// the user's choice, and stay.
ChosenMethods choose_methods(const Recipe& recipe, const MakeEngine& make_engine, const Jury& jury);

/// For a candidate with a collapsed output: raises the cheapest layers that restore it. Weights
/// that have fewer bits than the target's keep them. Nothing if the candidate is sound, or if no
/// raising that `fits` gains much.
std::optional<Raised> rescue(const Candidate& candidate, const Jury& jury, const CostModel& costs,
                             const Test& fits);

}  // namespace tg::quant
