#include "quant/policy/compression.hpp"

#include <algorithm>
#include <cmath>

namespace tg::quant {
namespace {

/// A quarter of a decibel is about a hundredth of the weights' size.
constexpr double kFinestStepDb = 0.25;
/// Builds that lie closer together than this would add little to the curve, and each is compiled.
constexpr double kCurveStepDb = 4;

}  // namespace

std::optional<Engine> compress(Judged& judged, const Compressor& compressor, const Referee& referee,
                               const Referee& second, const Budget& budget,
                               const Consumer& consumer) {
  using Point = QuantisationSummary::CurvePoint;
  std::vector<Point> curve;
  const auto add_point = [&](const Judged& build, const Footprint& footprint) {
    const std::optional<Compression>& compression = build.second.recipe.compression;
    Point point{std::nullopt, worst_of(build.second), std::nullopt, footprint};
    if (compression) point.weight_sqnr_db = compression->weight_sqnr_db;
    if (build.second.score) point.score = build.second.score->after;
    if (std::ranges::count(curve, point.weight_sqnr_db, &Point::weight_sqnr_db) == 0)
      curve.push_back(point);
  };
  const Footprint whole = consumer.measure(judged.first);
  add_point(judged, whole);

  const Compression::Goal goal =
      budget.is_set() ? Compression::Goal::Speed : Compression::Goal::Flash;
  std::optional<Engine> best;
  double db = (Compression::kLeastDb + Compression::kMostDb) / 2;
  const bool has_need = compressor.has_work() && (budget.is_set() || !whole.fits);
  for (double step = db - Compression::kLeastDb; has_need && step >= kFinestStepDb; step /= 2) {
    Engine engine = compressor.engine_for({db, goal});
    Judged build{engine.build(judged.second.recipe.layers), {}};
    build.second = referee.judge(build.first);
    build.second.recipe = engine.recipe();
    build.second.recipe.layers = judged.second.recipe.layers;
    build.second.raising = judged.second.raising;
    // Of many builds that are nearly alike, one would pass by luck, so each needs a margin.
    const auto has_margin = [&](const QuantisationSummary& found) {
      return found.cautious_db >= budget.min_sqnr_db.value_or(-INFINITY);
    };
    bool is_good = budget.is_set() && !referee.shortfall(build.second) &&
                   has_margin(build.second) &&
                   (!budget.min_sqnr_db || has_margin(second.judge(build.first)));
    if (!budget.is_set() || step >= kCurveStepDb) {
      const Footprint footprint = consumer.measure(build.first);
      if (step >= kCurveStepDb) add_point(build, footprint);
      if (!budget.is_set()) is_good = footprint.fits;
    }
    if (is_good) judged = std::move(build), best.emplace(std::move(engine));
    db += is_good == budget.is_set() ? -step / 2 : step / 2;
  }
  if (best) add_point(judged, consumer.measure(judged.first));
  std::ranges::sort(curve, {},
                    [](const Point& point) { return -point.weight_sqnr_db.value_or(INFINITY); });
  judged.second.curve = std::move(curve);
  return best;
}

}  // namespace tg::quant
