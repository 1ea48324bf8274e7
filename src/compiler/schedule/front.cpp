#include "compiler/schedule/front.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/math.hpp"
#include "npu/timing/host.hpp"
#include "npu/timing/work.hpp"

namespace tg::compiler {
namespace {

using timing::real;

/// A family has a point wherever its estimate falls by this share, or its budget grows by the next.
constexpr double kCyclesStep = 0.01;
constexpr double kBytesStep = 0.25;
/// Budgets that differ by less than this share are not told apart.
constexpr double kResolution = 0.004;
/// An estimate may also be off by so many cycles, which matters for the smallest models.
constexpr double kEstimateCycles = 3000;
/// How far the estimates of two plans, and the gains from refining them, are trusted to differ.
constexpr double kEstimateMargin = 0.05;
constexpr double kRefiningMargin = 0.03;
/// Estimates round a layer's weights up by as much as this share. That evens out only over many
/// layers, so it is the margin for plans of so little Trial::work that simulating them costs
/// nothing.
constexpr double kWideEstimateMargin = 0.25;
constexpr int64_t kLittleWork = 3000;
/// Of the points whose simulated cycles agree to within this share, only the smallest is refined.
constexpr double kRefiningStep = 0.005;

/// With all techniques there are also the families that lack one, so that none makes a plan slower.
std::vector<Techniques> subsets_of(const Techniques& techniques) {
  std::vector<Techniques> subsets{techniques};
  if (!techniques.fusion || !techniques.tiling || !techniques.prefetch) return subsets;
  for (const auto one : {&Techniques::fusion, &Techniques::tiling, &Techniques::prefetch})
    subsets.emplace_back(techniques).*one = false;
  return subsets;
}

/// For each step of the simulated cycles, the smallest point that reaches it. The steps are fixed,
/// so a cap only cuts off the end of this list.
std::vector<FrontPoint*> staircase(std::vector<FrontPoint*> points) {
  std::ranges::stable_sort(points, {}, [](const FrontPoint* point) {
    return std::pair(point->found.figures.sram_bytes, point->found.cost);
  });
  const auto step = [](const FrontPoint* point) {
    return std::floor(std::log(point->found.cost + 1) / kRefiningStep);
  };
  std::vector<FrontPoint*> steps;
  for (FrontPoint* point : points) {
    if (steps.empty() || step(point) < step(steps.back())) steps.push_back(point);
  }
  return steps;
}

}  // namespace

double Goal::score(int64_t bytes, double cycles) const {
  return std::log(cycles + 1) + exponent * std::log(real(bytes + kAlignment));
}

struct Front::Family {
  Family(const Variant& of, const Terms& on, const Costs& with)
      : variant(of), terms(on), costs(with), least(least_schedule_bytes(of.candidates, on)) {
    const Schedule& unlimited = at(kUnlimitedBytes);
    most = unlimited.sram_bytes;
    for (const Candidate* candidate : unlimited.candidates) most += candidate->staged_bytes;
    // Buffers need room to pack.
    most = round_up(most + most / 10, kAlignment);
  }

  const Schedule& at(int64_t budget) {
    const auto [known, is_new] = schedules.try_emplace(budget);
    if (is_new) {
      Terms capped = terms;
      capped.sram_bytes = budget;
      known->second = fastest_schedule(variant.candidates, costs, capped).value();
    }
    return known->second;
  }

  /// The number of steps that lie below a budget.
  double level(int64_t budget) {
    return std::floor(-std::log(at(budget).cycles + 1) / kCyclesStep) +
           std::floor(std::log(real(budget + 1024)) / kBytesStep);
  }

  const Variant& variant;
  Terms terms;  ///< Without a budget.
  const Costs& costs;
  int64_t least;  ///< The budgets that are of use.
  int64_t most = 0;
  std::map<int64_t, Schedule> schedules;
};

/// A place on a family's curve.
struct Front::Budget {
  Techniques techniques;
  Family* family;
  const Schedule* schedule;
  int64_t bytes;  ///< The SRAM that the point gets.
};

/// Branch and bound for one goal.
class Front::Search {
 public:
  Search(Front& front, const Goal& goal) : front_(front), goal_(goal) {
    for (const Techniques& techniques : subsets_of(goal.techniques)) {
      for (const bool by_image : {false, true}) {
        if (by_image && !(techniques.fusion && front.variants_.has_batches())) continue;
        add_variants(techniques, by_image, 0, 0);
      }
    }
  }

  /// The points that meet the goal, by the techniques that found them.
  std::map<Techniques, std::vector<FrontPoint*>> run() && {
    constexpr size_t kBatch = 8;
    while (!open_.empty() && open_.begin()->first <= bound()) {
      open_.extract(open_.begin()).mapped()();
      // The first point that meets the goal sets a bound, so the others can run side by side.
      if (accepted_.empty() || waiting_.size() == kBatch) judge_waiting();
    }
    judge_waiting();
    return std::move(accepted_);
  }

 private:
  /// Plans whose estimate lies above this are not simulated. Small models' estimates can be far too
  /// low.
  double bound() const {
    return std::max(best_estimate_, best_simulated_) + margin_ + std::log(goal_.slack);
  }

  double with_overhead(double cycles, int64_t bytes) const {
    const Target& target = front_.costs_.target();
    return cycles + timing::call_overhead_cycles(target.fast_scratch ? 0 : bytes, 0, target);
  }

  /// Queues work on plans that take at least so many bytes and estimated cycles.
  void open(int64_t bytes, double cycles, std::function<void()> work) {
    if (bytes <= goal_.cap && cycles <= goal_.most_estimate * (1 + kEstimateMargin))
      open_.emplace(goal_.score(bytes, with_overhead(cycles, bytes)), std::move(work));
  }

  /// Queues the variants from number `index` on. Each needs less SRAM than the one before, and is
  /// no faster with all that it can use; `cycles` is that bound.
  void add_variants(const Techniques& techniques, bool by_image, size_t index, double cycles) {
    open(0, cycles, [=, this] {
      Style style{index == 1, by_image};
      int64_t largest = kUnlimitedBytes;
      size_t count = 2;
      if (front_.costs_.target().fast_scratch) {
        const std::vector<int64_t> sizes = front_.variants_.spill_sizes({false, by_image});
        count = sizes.size() + 1;
        style.is_frugal = index == sizes.size();
        if (index > 0) largest = style.is_frugal ? 0 : sizes[index];
      }
      const int64_t least = largest == kUnlimitedBytes ? 0 : largest;
      const double bound =
          least > goal_.cap ? cycles : add_variant(techniques, style, largest, least);
      if (index + 1 < count) add_variants(techniques, by_image, index + 1, bound);
    });
  }

  /// Queues the points of a variant from `least` bytes on, and gives their least estimate.
  double add_variant(const Techniques& techniques, Style style, int64_t largest, int64_t least) {
    const Variant& variant = front_.variants_.get(style, largest, techniques);
    double fastest = std::numeric_limits<double>::infinity();
    for (const bool keeps_weights : {false, true}) {
      if (keeps_weights &&
          !(front_.costs_.constants_are_slow() && repeats_weights(variant.workload)))
        continue;
      Family& family = front_.family(variant, {.may_fuse = techniques.fusion,
                                               .may_tile = techniques.tiling,
                                               .may_prefetch = techniques.prefetch,
                                               .keeps_weights = keeps_weights,
                                               .cycles_per_command_byte = goal_.price});
      const int64_t first = std::max(family.least, round_up(least, kAlignment));
      add_point(techniques, family, first - 1, first);
      if (first < family.most) {
        add_range(techniques, family, first, family.most);
        add_point(techniques, family, family.most - 1, family.most);
      }
      fastest = std::min(fastest, family.at(kUnlimitedBytes).cycles);
    }
    return fastest;
  }

  /// Queues the points with budgets over `above`, up to `budget`.
  void add_range(const Techniques& techniques, Family& family, int64_t above, int64_t budget) {
    if (above >= goal_.cap || family.level(above) >= family.level(budget)) return;
    if (real(budget - above) <= std::max<double>(kAlignment, kResolution * real(budget)))
      return add_point(techniques, family, above, budget);
    open(above, family.at(budget).cycles, [=, this, &family] {
      const auto mean = static_cast<int64_t>(std::sqrt(real(above + 1) * real(budget)));
      const int64_t middle =
          std::clamp(round_up(mean, kAlignment), above + kAlignment, budget - kAlignment);
      add_range(techniques, family, above, middle);
      add_range(techniques, family, middle, budget);
    });
  }

  void add_point(const Techniques& techniques, Family& family, int64_t above, int64_t budget) {
    // A step of the estimate mostly comes with a schedule that has just begun to fit.
    const Schedule& schedule = family.at(budget);
    const bool uses_spare = family.terms.may_prefetch || family.terms.keeps_weights;
    const int64_t bytes = schedule.sram_bytes > above || !uses_spare ? schedule.sram_bytes : budget;
    open(bytes, schedule.cycles, [=, this, &family, &schedule] {
      if (const auto refused = refused_.find(&family);
          refused == refused_.end() || bytes > refused->second || 10 * bytes <= 9 * refused->second)
        waiting_.push_back({techniques, &family, &schedule, bytes});
    });
  }

  void judge_waiting() {
    const std::vector<Budget> budgets = std::exchange(waiting_, {});
    const std::vector<FrontPoint*> points = front_.points_at(budgets);
    for (size_t i = 0; i < points.size(); ++i) judge(budgets[i], *points[i]);
  }

  void judge(const Budget& budget, FrontPoint& point) {
    // Its buffers have not packed into its budget, but those of the refined schedule may.
    const bool is_over = point.found.figures.sram_bytes > goal_.cap;
    if (is_over) front_.refine_once(point);
    const Figures& figures = (is_over ? point.best() : point.found).figures;
    if (figures.sram_bytes > goal_.cap || figures.cycles > goal_.most_cycles) return;
    if (goal_.accepts && !goal_.accepts(point)) return void(refused_[budget.family] = budget.bytes);
    if (accepted_.empty() && point.found.work < kLittleWork) margin_ = kWideEstimateMargin;
    accepted_[budget.techniques].push_back(&point);
    const double estimate = with_overhead(point.estimate + kEstimateCycles, budget.bytes);
    best_estimate_ = std::min(best_estimate_, goal_.score(figures.sram_bytes, estimate));
    const double simulated =
        with_overhead(point.found.cost - point.found.host_cycles, budget.bytes);
    best_simulated_ = std::min(best_simulated_, goal_.score(figures.sram_bytes, simulated));
  }

  Front& front_;
  const Goal& goal_;
  std::multimap<double, std::function<void()>> open_;  ///< By the least score that each may give.
  std::vector<Budget> waiting_;
  double margin_ = kEstimateMargin;
  double best_simulated_ = std::numeric_limits<double>::infinity();
  double best_estimate_ = std::numeric_limits<double>::infinity();
  std::map<Techniques, std::vector<FrontPoint*>> accepted_;
  /// The last budget that the goal's condition has refused. Those just below it are passed over.
  std::map<const Family*, int64_t> refused_;
};

Front::Front(Variants::Lower lower, Costs& costs, const Options& options)
    : costs_(costs), variants_(std::move(lower), costs, options), options_(options) {}

Front::~Front() = default;

Front::Family& Front::family(const Variant& variant, const Terms& terms) {
  std::unique_ptr<Family>& known = families_[{&variant, terms}];
  if (!known) known = std::make_unique<Family>(variant, terms, costs_);
  return *known;
}

std::vector<FrontPoint*> Front::points_at(std::span<const Budget> budgets) {
  std::vector<Key> keys;
  std::vector<size_t> fresh;
  for (const auto& [techniques, family, schedule, bytes] : budgets) {
    // Families that find the same schedule share its point, so refining adds no technique to it.
    Terms terms = family->terms;
    terms.sram_bytes = bytes;
    terms.may_fuse = std::ranges::any_of(schedule->candidates, &Candidate::is_fused);
    terms.may_tile = std::ranges::any_of(schedule->candidates, &Candidate::is_tiled);
    Key key(&family->variant, terms, schedule->candidates);
    if (!points_.contains(key) && std::ranges::count(keys, key) == 0) fresh.push_back(keys.size());
    keys.push_back(std::move(key));
  }
  std::vector<std::optional<FrontPoint>> made(fresh.size());
  options_.pool->parallel_for(std::ssize(fresh), [&](int64_t i, int) {
    const auto& [variant, terms, candidates] = keys[fresh[i]];
    const Schedule& schedule = *budgets[fresh[i]].schedule;
    made[i] = {variant, terms, schedule.cycles,
               Trial(schedule, realise(*variant, schedule, terms, costs_), costs_.target())};
  });
  for (size_t i = 0; i < fresh.size(); ++i) points_.emplace(keys[fresh[i]], std::move(*made[i]));
  std::vector<FrontPoint*> points;
  points.reserve(keys.size());
  for (const Key& key : keys) points.push_back(&points_.at(key));
  return points;
}

void Front::refine_once(FrontPoint& point) const {
  if (point.refined) return;
  constexpr double kWork = 120'000;
  constexpr double kMostRounds = 8;
  const double rounds = options_.effort * std::min(kWork / real(point.found.work + 1), kMostRounds);
  point.refined = refine(*point.variant, point.terms, point.found, static_cast<int64_t>(rounds),
                         costs_, point.made);
}

std::vector<const FrontPoint*> Front::best_points(const Goal& goal) {
  std::vector<FrontPoint*> points;
  // Each subset has its own staircase, as it has if it is asked for alone.
  for (auto& [techniques, accepted] : Search(*this, goal).run()) {
    for (FrontPoint* point : staircase(std::move(accepted))) {
      if (std::ranges::count(points, point) == 0) points.push_back(point);
    }
  }
  const auto keep_within = [&](double margin, const auto& trial_of) {
    const auto score = [&](const FrontPoint* point) {
      const Trial& trial = std::invoke(trial_of, *point);
      return goal.score(trial.figures.sram_bytes, trial.cost);
    };
    std::ranges::stable_sort(points, {}, score);
    while (!points.empty() && score(points.back()) > score(points[0]) + margin) points.pop_back();
  };
  keep_within(std::max(std::log(goal.slack), kRefiningMargin), &FrontPoint::found);
  options_.pool->parallel_for(std::ssize(points), [&](int64_t i, int) { refine_once(*points[i]); });
  keep_within(std::log(goal.slack), &FrontPoint::best);
  return {points.begin(), points.end()};
}

}  // namespace tg::compiler
