#include "quant/policy/compression.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace tg::quant {
namespace {

/// A quarter of a decibel is about a hundredth of the weights' size.
constexpr double kFinestStepDb = 0.25;
/// Builds that lie closer together than this would add little to the curve, and each is compiled.
constexpr double kCurveStepDb = 4;

std::optional<double> setting_of(const Judged& build) {
  const std::optional<Compression>& compression = build.second.recipe.compression;
  return compression ? std::optional(compression->weight_sqnr_db) : std::nullopt;
}

}  // namespace

CompressionSearch::CompressionSearch(Judged plain, const Compressor& compressor,
                                     const Referee& referee, const Consumer& consumer)
    : best_(std::move(plain)), compressor_(compressor), referee_(referee), consumer_(consumer) {
  add_to_curve(best_);
}

Judged CompressionSearch::build(const Compression& compression) const {
  const Engine engine = compressor_.engine_for(compression);
  Graph graph = engine.build(best_.second.recipe.layers);
  QuantisationSummary summary = referee_.judge(graph);
  summary.recipe = engine.recipe();
  summary.recipe.layers = best_.second.recipe.layers;
  summary.raising = best_.second.raising;
  return {std::move(graph), std::move(summary)};
}

Footprint CompressionSearch::add_to_curve(const Judged& build) {
  using Point = QuantisationSummary::CurvePoint;
  const auto known = std::ranges::find(curve_, setting_of(build), &Point::weight_sqnr_db);
  if (known != curve_.end()) return known->footprint;
  Point point{setting_of(build), worst_of(build.second), std::nullopt,
              consumer_.measure(build.first)};
  if (build.second.score) point.score = build.second.score->after;
  return curve_.emplace_back(point).footprint;
}

std::optional<double> CompressionSearch::bisect(
    Compression::Goal goal, const std::function<bool(const Judged&)>& has_room) {
  std::optional<double> least;
  double db = (Compression::kLeastDb + Compression::kMostDb) / 2;
  for (double step = db - Compression::kLeastDb; step >= kFinestStepDb; step /= 2) {
    const Judged tried = build({db, goal});
    if (step >= kCurveStepDb) add_to_curve(tried);
    if (has_room(tried)) least = db;
    db += least == db ? -step / 2 : step / 2;
  }
  return least;
}

void CompressionSearch::spend(const Outlook& outlook, std::optional<double> min_sqnr_db) {
  const std::optional<double> least = bisect(Compression::Goal::Speed, [&](const Judged& tried) {
    const bool has_outlook = !min_sqnr_db || outlook.sqnr_db(tried.first) >= *min_sqnr_db;
    if (has_outlook && !referee_.shortfall(tried.second)) best_ = tried;
    // The measured SQNR scatters too much to steer by.
    QuantisationSummary scored = tried.second;
    scored.outputs_db.clear();
    return has_outlook && !referee_.shortfall(scored);
  });
  for (double more = kFinestStepDb;
       least && *least + more < setting_of(best_).value_or(Compression::kMostDb); more *= 2) {
    Judged tried = build({*least + more, Compression::Goal::Speed});
    if (!referee_.shortfall(tried.second)) best_ = std::move(tried);
  }
}

void CompressionSearch::fit() {
  if (curve_.front().footprint.fits) return;
  int64_t fewest_bytes = INT64_MAX;
  bisect(Compression::Goal::Flash, [&](const Judged& tried) {
    const Footprint footprint = add_to_curve(tried);
    fewest_bytes = std::min(fewest_bytes, footprint.flash_bytes);
    if (footprint.fits) best_ = tried;
    return !footprint.fits;
  });
  if (!setting_of(best_)) {
    fault(
        "even with the most compression the board's file takes {} bytes. Allow more with --flash "
        "or in the target file, or make the model smaller",
        fewest_bytes);
  }
}

Judged CompressionSearch::finish() && {
  add_to_curve(best_);
  std::ranges::sort(curve_, {},
                    [](const auto& point) { return -point.weight_sqnr_db.value_or(INFINITY); });
  best_.second.curve = std::move(curve_);
  return std::move(best_);
}

}  // namespace tg::quant
