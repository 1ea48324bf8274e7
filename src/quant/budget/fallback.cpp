// The check has two steps. First, the default result is compared with plain rounding and with
// min-max ranges, with and without equalisation, and the best is kept. With validation samples the
// worse of the two sets' scores counts, and otherwise their mean. Second, if an output has
// collapsed, the budget's search raises the cheapest layers that mend it. That step never widens
// weights that the user made narrow.

#include "quant/budget/fallback.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "quant/calibrate/walk.hpp"

namespace tg::quant {
namespace {

/// For one pass over a set of samples, in multiply-accumulates.
constexpr double kJuryWork = 1e10;
/// A lead below this is within the chance of the samples.
constexpr double kClearLeadDb = 0.5;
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

double pooled(const Jury::Scores& scores) {
  double noise = 0;
  for (const double score : scores) noise += std::pow(10, -score / 10);
  return decibels(noise / static_cast<double>(scores.size()));
}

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

}  // namespace

Jury::Jury(const Graph& model, const Samples& calibration, const std::optional<Samples>& apart,
           Form form, const Machine& machine)
    : model_(model),
      form_(std::move(form)),
      machine_(machine),
      is_signal_(signal_outputs(model)),
      judges_signals_(std::ranges::count(is_signal_, true) > 0),
      has_fresh_samples_(apart.has_value()) {
  const int64_t most = std::clamp<int64_t>(std::llround(kJuryWork / work_of(model)), kLanes, 256);
  sets_.push_back(spread(calibration, most));
  if (const std::optional<Samples> other = apart ? apart : split_for_fitting(calibration).spared)
    sets_.push_back(spread(*other, most));
}

double Jury::score(const Graph& formed, const Samples& samples) const {
  const std::vector<Noise> all = compare(model_, formed, samples, machine_);
  std::vector<Noise> counted;
  for (size_t i = 0; i < all.size(); ++i) {
    if (is_signal_[i] == judges_signals_ && all[i].signal > 0) counted.push_back(all[i]);
  }
  return worst_decibels(counted);
}

Jury::Scores Jury::score(const Graph& graph) const {
  const Graph formed = form_ ? form_(graph) : graph;
  Scores scores;
  for (const Samples& samples : sets_) scores.push_back(score(formed, samples));
  return scores;
}

std::optional<double> Jury::cross_validate(const Engine& engine) const {
  constexpr int64_t kFolds = 4;
  const Samples& all = sets_.front();
  if (has_fresh_samples_ || all.count() < 2 * kFolds) return std::nullopt;
  // A large model gets one fold, since each is a whole quantisation.
  const bool is_large = work_of(model_) * static_cast<double>(all.count() * kFolds) > kJuryWork;
  Scores scores;
  for (int64_t fold = 0; fold < (is_large ? 1 : kFolds); ++fold) {
    std::vector<int64_t> given;
    std::vector<int64_t> withheld;
    for (int64_t i = 0; i < all.count(); ++i) (i % kFolds == fold ? withheld : given).push_back(i);
    const Graph graph = engine.with_samples(all.subset(given)).build(engine.recipe().layers);
    scores.push_back(score(form_ ? form_(graph) : graph, all.subset(withheld)));
  }
  return pooled(scores);
}

double Jury::lead(const Scores& one, const Scores& other, double headroom_db) const {
  const double on_calibration = one.front() - other.front() + headroom_db;
  const double apart = one.back() - other.back();
  return has_fresh_samples_ ? std::min(on_calibration, apart)
                            : std::midpoint(on_calibration, apart + headroom_db);
}

double Candidate::sqnr_db() const { return pooled(scores); }

ChosenMethods choose_methods(const Recipe& recipe, const MakeEngine& make_engine,
                             const Jury& jury) {
  const auto attempt = [&](Engine engine) {
    Graph graph = engine.build(engine.recipe().layers);
    Jury::Scores scores = jury.score(graph);
    return Candidate{std::make_shared<Engine>(std::move(engine)), std::move(graph),
                     std::move(scores)};
  };
  Candidate best = attempt(make_engine(recipe));
  if (!recipe.format.rounds_weights() || recipe.ranges != RangeMethod::Measured)
    return {std::move(best)};
  const std::shared_ptr<const Engine> first = best.engine;
  const Jury::Scores first_scores = best.scores;
  const Candidate plain = attempt(make_engine(recipe.plain()));
  const auto with = [](Recipe changed, RangeMethod ranges, bool equalise) {
    changed.ranges = ranges;
    changed.equalise = equalise;
    return changed;
  };
  const Candidate tight =
      attempt(first->with_methods(with(recipe.plain(), RangeMethod::MinMax, true)));
  std::map<std::shared_ptr<const Engine>, std::optional<double>> unseen_db;
  const auto unseen = [&](const Candidate& one) {
    if (!unseen_db.contains(one.engine)) unseen_db[one.engine] = jury.cross_validate(*one.engine);
    return unseen_db[one.engine];
  };
  const auto lead_of = [&](const Candidate& one) {
    const Engine& bare = *(one.engine->recipe().equalise ? tight : plain).engine;
    const double lead = jury.lead(one.scores, plain.scores, headroom_db(*one.engine, bare));
    // Where all hangs on the credit for headroom, samples that were not seen must bear it out.
    const bool rests_on_credit =
        lead >= -kClearLeadDb && jury.lead(one.scores, plain.scores, 0) < -kClearLeadDb;
    return rests_on_credit && unseen(one) ? *unseen(one) - unseen(plain).value() : lead;
  };
  const auto consider = [&](const Candidate& rival) {
    const double to_beat = lead_of(best);
    const double lead = lead_of(rival);
    if (lead >= 0 && (to_beat < -kClearLeadDb || lead > to_beat + kClearLeadDb)) best = rival;
  };
  consider(plain);
  consider(tight);
  if (best.engine == first && best.sqnr_db() >= kCollapsedDb) return {std::move(best)};
  consider(attempt(first->with_methods(with(recipe, RangeMethod::MinMax, true))));
  // Builds without equalisation take the longest, and are of no use where it is seen to help.
  if (lead_of(tight) < 0 || best.sqnr_db() < kCollapsedDb) {
    for (const RangeMethod ranges : {RangeMethod::MinMax, RangeMethod::Measured})
      consider(attempt(plain.engine->with_methods(with(recipe, ranges, false))));
  }
  if (best.engine == first) return {std::move(best)};
  double gain = 0;
  for (size_t i = 0; i < first_scores.size(); ++i)
    gain = std::max(gain, best.scores[i] - first_scores[i]);
  std::optional<std::string> note;
  if (gain >= 2 * kClearLeadDb) {
    note = fmt::format("it is quantised with {}, which measured up to {:.1f} dB better",
                       methods_dropped(recipe, best.engine->recipe()), gain);
  }
  return {std::move(best), std::move(note)};
}

std::optional<Raised> rescue(const Candidate& candidate, const Jury& jury, const CostModel& costs,
                             const Test& fits) {
  const double now = candidate.sqnr_db();
  if (now >= kCollapsedDb || !jury.judges_signals()) return std::nullopt;
  const Engine& engine = *candidate.engine;
  const std::vector<Format> ladder = ladder_with_own_weights(engine);
  const auto sqnr_of = [&](const Graph& graph) { return pooled(jury.score(graph)); };
  Overrides finest = engine.recipe().layers;
  for (const Node& node : engine.exact().nodes) finest.emplace(recipe_name(node), ladder.back());
  const double goal = std::min(kRestoredDb, sqnr_of(engine.build(finest)) - kShortOfFinestDb);
  if (goal < now + kLeastRescueDb) return std::nullopt;
  Raised raised = raise_until(engine, candidate.graph, ladder, costs,
                              {[&](const Graph& graph) { return sqnr_of(graph) >= goal; }, fits});
  if (!raised.passes && sqnr_of(raised.graph) < now + kLeastRescueDb) return std::nullopt;
  return raised;
}

}  // namespace tg::quant
