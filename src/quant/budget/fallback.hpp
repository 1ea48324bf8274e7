#pragma once

#include "quant/budget/budget.hpp"

// The quantiser's check of its own result, at the model's outputs.
namespace tg::quant {

/// An output below this SQNR has collapsed.
inline constexpr double kCollapsedDb = 15;

/// The SQNR of a build's worst output, in dB.
struct Scores {
  /// On samples that took no part in its ranges, its equalisation or its tuning.
  double unseen = 0;
  /// On the calibration samples. They flatter it, so they can only count against it. They show the
  /// rare values that its ranges cut off.
  double seen = 0;

  double least() const { return std::min(unseen, seen); }
};

struct Trial;

/// Measures builds against a model on samples that they were not calibrated on. Without validation
/// samples it cross-validates: each fold withholds every fourth calibration sample.
class Jury {
 public:
  /// The form in which a graph will run.
  using Form = std::function<Graph(const Graph&)>;

  struct Fold {
    /// What a build for this fold is calibrated on.
    Samples given;
    Samples seen;
    /// Nothing if there are too few samples to withhold any. `seen` then stands in.
    std::optional<Samples> unseen;
  };

  /// `apart` are samples besides `calibration`. It takes as many samples and folds as a fixed
  /// amount of work allows. `form` may be empty. The model and the machine must outlive it.
  Jury(const Graph& model, const Samples& calibration, const std::optional<Samples>& apart,
       Form form, const Machine& machine);

  const std::vector<Fold>& folds() const { return folds_; }
  /// Whether the folds are given only some of the calibration samples.
  bool withholds() const { return withholds_; }
  Scores score(const Graph& graph, const Fold& fold) const;
  /// A trial's least score. With a single fold, the withheld samples count by the median of several
  /// groups, as several folds would, so that one freak sample does not decide.
  double typical_score(const Trial& trial) const;
  /// Whether the scores are those of signals. The SQNR of indices, and of what they select, is low
  /// as soon as two near ties change places, so they count only where there is nothing else.
  bool judges_signals() const { return judges_signals_; }

 private:
  double score(const Graph& formed, const Samples& samples) const;

  const Graph& model_;
  std::vector<Fold> folds_;
  Form form_;
  const Machine& machine_;
  std::vector<bool> is_signal_;  ///< By output.
  bool judges_signals_;
  bool withholds_;
};

/// An engine, and the build of its own recipe.
struct Build {
  std::shared_ptr<const Engine> engine;
  Graph graph;

  explicit Build(Engine own);
};

/// A recipe's build for one of the jury's folds.
struct Trial {
  Build build;
  const Jury::Fold* fold;
  Scores scores;
};

struct ChosenMethods {
  /// The best recipe on all calibration samples.
  Build best;
  /// The median of that recipe's trials, which one freak sample cannot decide.
  Trial typical;
  /// For the user, if it is not the recipe that was asked for.
  std::optional<std::string> note;
};

/// Makes an engine for one float model, calibrated on the given samples.
using MakeEngineOn = std::function<Engine(const Recipe&, const Samples&)>;

/// Tries `recipe`, and holds it against quick builds with min-max ranges, with and without
/// equalisation. Only if one of those wins, or it has collapsed, are the rivals tuned too. The
/// result does not clearly trail the plain recipe. Ranges other than Measured are the user's
/// choice, and stay. `calibration` is what the jury was made with, and the jury must outlive the
/// result.
ChosenMethods choose_methods(const Recipe& recipe, const MakeEngineOn& make_engine,
                             const Samples& calibration, const Jury& jury);

/// If an output of the typical trial has collapsed: finds on that trial the cheapest layers that
/// restore it, and raises them in the best build. Weights that have fewer bits than the target's
/// keep them. Nothing if the trial is sound, or if no raising that `fits` gains much.
std::optional<Raised> rescue(const ChosenMethods& chosen, const Jury& jury,
                             const std::function<CostModel(const Graph&)>& costs, const Test& fits);

}  // namespace tg::quant
