// The check has two steps. First, the default recipe is compared with plain rounding and with
// min-max ranges, with and without equalisation, and the best is kept. Second, if an output has
// collapsed, the budget's search raises the cheapest layers that mend it. That step never widens
// weights that the user made narrow. Both steps work on trials that are judged on samples which
// they have not seen. Only then is the result calibrated on all samples.

#include "quant/budget/fallback.hpp"

#include <fmt/core.h>

#include <cmath>

#include "base/text.hpp"
#include "quant/calibrate/walk.hpp"

namespace tg::quant {
namespace {

/// For one pass over a set of samples, in multiply-accumulates.
constexpr double kJuryWork = 1e10;
/// Setting up a node for a build takes about as long as this many multiply-accumulates.
constexpr double kWorkPerNode = 1e7;
constexpr int64_t kFolds = 4;
/// A fold of a large model is calibrated on this many samples.
constexpr int64_t kLeastGiven = 32;
/// A lead below this is within the chance of the samples.
constexpr double kClearLeadDb = 0.5;
/// A rival that lags by this much on the calibration samples does not displace a sound candidate.
constexpr double kObjectionDb = 2;
/// A collapsed output is brought to this, or to within kShortOfFinestDb of the finest build.
constexpr double kRestoredDb = 25;
constexpr double kShortOfFinestDb = 3;
constexpr double kLeastRescueDb = 6;

/// By output: whether it holds real numbers that no ranking has selected.
std::vector<bool> signal_outputs(const Graph& model) {
  std::vector<bool> is_ranked(model.values.size());
  for (const Node& node : model.nodes) {
    const bool ranks = node.traits().ranks ||
                       std::ranges::any_of(node.inputs, [&](ValueId id) { return is_ranked[id]; });
    for (const ValueId id : node.outputs) is_ranked[id] = ranks;
  }
  std::vector<bool> is_signal;
  for (const ValueId id : model.outputs)
    is_signal.push_back(!is_ranked[id] && (is_float(model.type(id).dtype) || model.type(id).quant));
  return is_signal;
}

/// One recipe's trials, by fold.
struct Candidate {
  std::vector<Trial> trials;

  const Engine& engine(size_t fold = 0) const { return *trials[fold].build.engine; }

  /// The SQNR of the mean noise over the folds.
  Scores scores() const {
    const auto pooled = [&](double Scores::* which) {
      double noise = 0;
      for (const Trial& trial : trials) noise += std::pow(10, -(trial.scores.*which) / 10);
      return decibels(noise / static_cast<double>(trials.size()));
    };
    return {pooled(&Scores::unseen), pooled(&Scores::seen)};
  }

  Trial median() const {
    std::vector<const Trial*> order;
    for (const Trial& trial : trials) order.push_back(&trial);
    std::ranges::stable_sort(order, {}, [](const Trial* one) { return one->scores.least(); });
    return *order[order.size() / 2];
  }

  bool has_collapsed() const { return scores().least() < kCollapsedDb; }
};

/// What it may cost that an engine's ranges reach beyond the samples. Only other samples can repay
/// that, so it is not held against the engine on its own.
double headroom_db(const Engine& engine, const Engine& tight) {
  constexpr double kMostDb = 6;
  const Ranges& own = engine.calibration().narrow;
  const Ranges& seen = tight.calibration().narrow;
  double widest = 1;
  for (size_t id = 0; id < own.size(); ++id) {
    if (seen[id].width() > 0)
      widest = std::max<double>(widest, own[id].with_zero().width() / seen[id].with_zero().width());
  }
  return std::min(20 * std::log10(widest), kMostDb);
}

std::string methods_dropped(const Recipe& asked, const Recipe& taken) {
  std::vector<std::string> changes;
  if (taken.ranges != asked.ranges) changes.push_back(word_for(taken.ranges) + " ranges");
  if (taken.equalise != asked.equalise) changes.emplace_back("no equalisation");
  if (taken.compensate_rounding != asked.compensate_rounding)
    changes.emplace_back("rounding to the nearest");
  return join(changes, ", ");
}

/// Builds and scores, for each fold, the engine that `make` gives for the fold's index.
Candidate attempt(const Jury& jury, const std::function<Engine(size_t)>& make) {
  Candidate candidate;
  for (const Jury::Fold& fold : jury.folds()) {
    Build build(make(candidate.trials.size()));
    const Scores scores = jury.score(build.graph, fold);
    candidate.trials.push_back({std::move(build), &fold, scores});
  }
  return candidate;
}

/// `first`, or a simpler recipe that does better.
Candidate best_candidate(const Candidate& first, const MakeEngineOn& make_engine,
                         const Jury& jury) {
  const Recipe& recipe = first.engine().recipe();
  const Candidate plain = attempt(
      jury, [&](size_t fold) { return make_engine(recipe.plain(), jury.folds()[fold].given); });
  const auto variant = [&](Recipe changed, RangeMethod ranges, bool equalise) {
    changed.ranges = ranges;
    changed.equalise = equalise;
    return attempt(jury, [&](size_t fold) {
      return (equalise ? first : plain).engine(fold).with_methods(changed);
    });
  };
  const Candidate tight = variant(recipe.plain(), RangeMethod::MinMax, recipe.equalise);
  const auto lead_of = [&](const Candidate& one) {
    const Engine& bare = (one.engine().recipe().equalise ? tight : plain).engine();
    const double seen = one.scores().seen - plain.scores().seen + headroom_db(one.engine(), bare);
    if (!jury.folds().front().unseen) return seen;
    const double unseen = one.scores().unseen - plain.scores().unseen;
    return seen < -kClearLeadDb ? std::min(seen, unseen) : unseen;
  };
  Candidate best = first;
  const auto consider = [&](const Candidate& rival) {
    const double to_beat = lead_of(best);
    const double lead = lead_of(rival);
    // A few unseen samples can favour a rival by chance, so the calibration samples may object.
    const bool is_better =
        lead > to_beat + kClearLeadDb && rival.scores().seen > best.scores().seen - kObjectionDb;
    if (lead >= 0 && (to_beat < -kClearLeadDb || is_better)) best = rival;
  };
  consider(plain);
  consider(tight);
  if (&best.engine() == &first.engine() && !best.has_collapsed()) return best;
  consider(variant(recipe, RangeMethod::MinMax, recipe.equalise));
  // Builds without equalisation take the longest, and are of no use where it is seen to help.
  if (lead_of(tight) < 0 || best.has_collapsed()) {
    for (const RangeMethod ranges : {RangeMethod::MinMax, RangeMethod::Measured})
      consider(variant(recipe, ranges, false));
  }
  return best;
}

}  // namespace

Jury::Jury(const Graph& model, const Samples& calibration, const std::optional<Samples>& apart,
           Form form, const Machine& machine)
    : model_(model),
      form_(std::move(form)),
      machine_(machine),
      is_signal_(signal_outputs(model)),
      judges_signals_(std::ranges::count(is_signal_, true) > 0),
      withholds_(!apart && calibration.count() >= 2 * kFolds) {
  const int64_t most = std::clamp<int64_t>(std::llround(kJuryWork / work_of(model)), kLanes, 256);
  if (!withholds_) {
    folds_.push_back({calibration, spread(calibration, most),
                      apart ? std::optional(spread(*apart, most)) : std::nullopt});
    return;
  }
  const std::vector<int64_t> units = units_of(calibration, kFolds);
  // A large model gets one fold, since each is a whole quantisation.
  const double work = work_of(model) * static_cast<double>(calibration.count()) +
                      kWorkPerNode * static_cast<double>(model.nodes.size());
  for (int64_t fold = 0; fold < (work * kFolds > kJuryWork ? 1 : kFolds); ++fold) {
    std::vector<int64_t> kept;
    std::vector<int64_t> withheld;
    for (int64_t i = 0; i < calibration.count(); ++i)
      (units[i] % kFolds == kFolds - 1 - fold ? withheld : kept).push_back(i);
    const Samples given = spread(calibration.subset(kept), std::max(most, kLeastGiven));
    folds_.push_back({given, spread(given, most), spread(calibration.subset(withheld), most)});
  }
}

double Jury::score(const Graph& formed, const Samples& samples) const {
  const std::vector<Noise> all = compare(model_, formed, samples, machine_);
  std::vector<Noise> counted;
  for (size_t i = 0; i < all.size(); ++i) {
    if (is_signal_[i] == judges_signals_ && all[i].signal > 0) counted.push_back(all[i]);
  }
  return worst_decibels(counted);
}

Scores Jury::score(const Graph& graph, const Fold& fold) const {
  const Graph formed = form_ ? form_(graph) : graph;
  const double seen = score(formed, fold.seen);
  return {fold.unseen ? score(formed, *fold.unseen) : seen, seen};
}

double Jury::typical_score(const Trial& trial) const {
  if (!withholds_ || folds_.size() > 1) return trial.scores.least();
  const Graph formed = form_ ? form_(trial.build.graph) : trial.build.graph;
  const Samples& unseen = *trial.fold->unseen;
  std::vector<double> scores;
  for (int64_t group = 0; group < std::min(kFolds, unseen.count()); ++group) {
    std::vector<int64_t> members;
    for (int64_t i = group; i < unseen.count(); i += kFolds) members.push_back(i);
    scores.push_back(score(formed, unseen.subset(members)));
  }
  std::ranges::sort(scores);
  return std::min(trial.scores.seen, scores[scores.size() / 2]);
}

Build::Build(Engine own)
    : engine(std::make_shared<const Engine>(std::move(own))),
      graph(engine->build(engine->recipe().layers)) {}

ChosenMethods choose_methods(const Recipe& recipe, const MakeEngineOn& make_engine,
                             const Samples& calibration, const Jury& jury) {
  const Candidate first =
      attempt(jury, [&](size_t fold) { return make_engine(recipe, jury.folds()[fold].given); });
  const bool has_rivals = recipe.format.rounds_weights() && recipe.ranges == RangeMethod::Measured;
  const Candidate best = has_rivals ? best_candidate(first, make_engine, jury) : first;
  const Recipe& taken = best.engine().recipe();
  const double gain = std::max(best.scores().unseen - first.scores().unseen,
                               best.scores().seen - first.scores().seen);
  std::optional<std::string> note;
  if (gain >= 2 * kClearLeadDb) {
    note = fmt::format("it is quantised with {}, which measured up to {:.1f} dB better",
                       methods_dropped(recipe, taken), gain);
  }
  return {jury.withholds() ? Build(make_engine(taken, calibration)) : best.trials.front().build,
          best.median(), std::move(note)};
}

std::optional<Raised> rescue(const ChosenMethods& chosen, const Jury& jury,
                             const std::function<CostModel(const Graph&)>& costs,
                             const Test& fits) {
  const Trial& trial = chosen.typical;
  const double now = trial.scores.least();
  if (now >= kCollapsedDb || !jury.judges_signals() || jury.typical_score(trial) >= kCollapsedDb)
    return std::nullopt;
  const Engine& engine = *trial.build.engine;
  const std::vector<Format> ladder = ladder_with_own_weights(engine);
  const auto sqnr_of = [&](const Graph& graph) { return jury.score(graph, *trial.fold).least(); };
  Overrides finest = engine.recipe().layers;
  for (const Node& node : engine.exact().nodes) finest.emplace(recipe_name(node), ladder.back());
  const double goal = std::min(kRestoredDb, sqnr_of(engine.build(finest)) - kShortOfFinestDb);
  if (goal < now + kLeastRescueDb) return std::nullopt;
  Raised raised = raise_until(engine, trial.build.graph, ladder, costs(engine.exact()),
                              {[&](const Graph& graph) { return sqnr_of(graph) >= goal; }, fits});
  if (!raised.passes && sqnr_of(raised.graph) < now + kLeastRescueDb) return std::nullopt;
  if (!jury.withholds()) return raised;
  raised.graph = chosen.best.engine->build(raised.layers);
  // More samples may call for a safeguard that the trial did without.
  if (fits && !fits(raised.graph) && fits(chosen.best.graph)) return std::nullopt;
  return raised;
}

}  // namespace tg::quant
