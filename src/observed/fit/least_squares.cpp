#include "observed/fit/least_squares.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

namespace tg::observed {
namespace {

/// Errors below this are not worth a search. Counts on a quiet board repeat about so well.
constexpr double kSmallError = 0.002;
/// The timing model's mean error on published counts, so that smaller effects prove nothing.
constexpr double kModelError = 0.012;
/// The prior's weight: moving a parameter by a factor of e costs as much as one small error.
constexpr double kPrior = kSmallError * kSmallError;
constexpr int kMostIterations = 16;

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

/// Ridge regression: the x that minimises |columns x + residuals|^2 + ridge |x|^2 + 2 pull.x. The
/// normal equations are positive definite, so elimination needs no pivots.
std::vector<double> solve_ridge(const std::vector<std::vector<double>>& columns,
                                const std::vector<double>& residuals, double ridge,
                                std::vector<double> pull) {
  const size_t n = columns.size();
  std::vector<std::vector<double>> normal(n, std::vector<double>(n));
  std::vector<double> x = std::move(pull);
  for (size_t i = 0; i < n; ++i) {
    for (size_t j = 0; j < n; ++j) normal[i][j] = dot(columns[i], columns[j]);
    normal[i][i] += ridge;
    x[i] = -x[i] - dot(columns[i], residuals);
  }
  for (size_t i = 0; i < n; ++i) {
    for (size_t row = 0; row < n; ++row) {
      if (row == i) continue;
      const double factor = normal[row][i] / normal[i][i];
      for (size_t j = i; j < n; ++j) normal[row][j] -= factor * normal[i][j];
      x[row] -= factor * x[i];
    }
  }
  for (size_t i = 0; i < n; ++i) x[i] /= normal[i][i];
  return x;
}

}  // namespace

LeastSquares::LeastSquares(std::vector<Unknown> unknowns, Residuals residuals, ThreadPool& pool)
    : unknowns_(std::move(unknowns)), residuals_(std::move(residuals)), pool_(pool) {}

Point LeastSquares::start() const {
  Point point;
  for (const Unknown& unknown : unknowns_) point.push_back(unknown.start);
  return point;
}

std::vector<size_t> LeastSquares::all() const {
  std::vector<size_t> indices(unknowns_.size());
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

std::vector<size_t> LeastSquares::changed(const Point& point) const {
  std::vector<size_t> indices = all();
  std::erase_if(indices, [&](size_t i) { return point[i] == unknowns_[i].start; });
  return indices;
}

double LeastSquares::coordinate(size_t i, double value) const {
  return std::log((value + unknowns_[i].offset) / (unknowns_[i].start + unknowns_[i].offset));
}

double LeastSquares::moved(size_t i, double value, double step) const {
  const Unknown& unknown = unknowns_[i];
  const double exact = value + (value + unknown.offset) * std::expm1(step);
  return std::clamp(unknown.is_whole ? std::round(exact) : exact, unknown.least, unknown.most);
}

double LeastSquares::nudged(size_t i, double value, double step) const {
  const Unknown& unknown = unknowns_[i];
  const double next = moved(i, value, step);
  if (next != value || !unknown.is_whole) return next;
  return std::clamp(value + std::copysign(1.0, step), unknown.least, unknown.most);
}

LeastSquares::Trial LeastSquares::evaluate(Point point) const {
  Trial trial{std::move(point)};
  trial.residuals = residuals_(trial.point);
  trial.cost = trial.misfit = dot(trial.residuals, trial.residuals);
  for (const size_t i : all()) trial.cost += kPrior * std::pow(coordinate(i, trial.point[i]), 2);
  return trial;
}

double LeastSquares::variance(const Trial& at, double least_error) {
  return std::max(at.misfit / std::max(static_cast<double>(at.residuals.size()), 1.0),
                  least_error * least_error);
}

LeastSquares::Columns LeastSquares::slopes(const Trial& at, const std::vector<size_t>& free,
                                           double step) const {
  Columns columns(free.size(), std::vector<double>(at.residuals.size()));
  pool_.parallel_for(std::ssize(free), [&](int64_t column, int) {
    const size_t i = free[column];
    Point point = at.point;
    point[i] = nudged(i, point[i], step);
    if (point[i] == at.point[i]) return;
    const double distance = coordinate(i, point[i]) - coordinate(i, at.point[i]);
    std::ranges::transform(residuals_(point), at.residuals, columns[column].begin(),
                           [&](double there, double here) { return (there - here) / distance; });
  });
  return columns;
}

Point LeastSquares::step_from(const Trial& at, std::vector<size_t> free, Columns columns,
                              double damping) const {
  constexpr double kLongestStep = 1.5;
  Point point = at.point;
  std::vector<double> residuals = at.residuals;
  // Whole numbers are rounded one by one, and the rest is solved again for what that leaves.
  while (!free.empty()) {
    std::vector<double> pull;
    for (const size_t i : free) pull.push_back(kPrior * coordinate(i, point[i]));
    std::vector<double> steps = solve_ridge(columns, residuals, kPrior + damping, std::move(pull));
    for (size_t k = 0; k < free.size(); ++k)
      point[free[k]] =
          moved(free[k], at.point[free[k]], std::clamp(steps[k], -kLongestStep, kLongestStep));
    const auto whole = std::ranges::find_if(free, [&](size_t i) { return unknowns_[i].is_whole; });
    if (whole == free.end()) break;
    const auto column = columns.begin() + (whole - free.begin());
    const double taken = coordinate(*whole, point[*whole]) - coordinate(*whole, at.point[*whole]);
    for (size_t row = 0; row < residuals.size(); ++row) residuals[row] += (*column)[row] * taken;
    columns.erase(column);
    free.erase(whole);
    for (const size_t i : free) point[i] = at.point[i];
  }
  return point;
}

LeastSquares::Trial LeastSquares::descend(Trial at, const std::vector<size_t>& free) const {
  constexpr double kDampings[] = {0, 1e-3, 3e-2, 1};
  constexpr double kLeastGain = 0.02;
  // A kink shows another slope on each side, so the search ends only when both sides have failed.
  int failures = 0;
  for (int iteration = 0; iteration < kMostIterations && failures < 2; ++iteration) {
    const double reach = std::clamp(std::sqrt(variance(at, 0)), 0.02, 0.2);
    const Columns columns = slopes(at, free, iteration % 2 == 0 ? reach : -reach);
    std::vector<Trial> trials(std::size(kDampings));
    pool_.parallel_for(std::ssize(trials), [&](int64_t i, int) {
      trials[i] = evaluate(step_from(at, free, columns, kDampings[i]));
    });
    Trial& best = *std::ranges::min_element(trials, {}, &Trial::cost);
    failures = best.cost < at.cost * (1 - kLeastGain) ? 0 : failures + 1;
    if (best.cost < at.cost) at = std::move(best);
  }
  return at;
}

LeastSquares::Trial LeastSquares::scan(Trial at, const std::vector<size_t>& free) const {
  constexpr double kJumps[] = {-1.7, -1.05, -0.5, 0.5, 1.05, 1.7};
  for (const size_t i : free) {
    std::vector<Trial> trials(std::size(kJumps));
    pool_.parallel_for(std::ssize(trials), [&](int64_t k, int) {
      Point point = at.point;
      point[i] = moved(i, point[i], kJumps[k]);
      trials[k] = evaluate(std::move(point));
    });
    Trial& best = *std::ranges::min_element(trials, {}, &Trial::cost);
    if (best.cost < at.cost) at = std::move(best);
  }
  return at;
}

LeastSquares::Trial LeastSquares::search(const Point& from, const std::vector<size_t>& free,
                                         int restarts) const {
  constexpr double kLongestJump = 1.4;
  Trial best = descend(evaluate(from), free);
  if (Trial far = scan(best, free); far.cost < best.cost) best = descend(std::move(far), free);
  std::mt19937 random(1);
  for (int i = 0; i < restarts && variance(best, 0) > kSmallError * kSmallError; ++i) {
    Point point = best.point;
    for (const size_t k : free) {
      // The standard fixes this engine's numbers, but not those of its distributions.
      const double jump = (static_cast<double>(random() % 2001) / 1000 - 1) * kLongestJump;
      if (random() % 2 == 0) point[k] = moved(k, i % 2 == 0 ? point[k] : unknowns_[k].start, jump);
    }
    if (Trial found = descend(evaluate(point), free); found.cost < best.cost)
      best = std::move(found);
  }
  return best;
}

Point LeastSquares::minimise(const Point& from, int restarts) const {
  return search(from, all(), restarts).point;
}

std::optional<size_t> LeastSquares::substitute_for(const Point& fitted, size_t i,
                                                   int restarts) const {
  const Trial at = evaluate(fitted);
  if (fitted[i] == unknowns_[i].start || unknowns_.size() == 1 ||
      at.residuals.size() > unknowns_.size())
    return std::nullopt;
  std::vector<size_t> others = all();
  std::erase(others, i);
  Point point = fitted;
  point[i] = unknowns_[i].start;
  const double allowed = at.misfit + variance(at, kModelError);
  if (evaluate(point).misfit <= allowed) return std::nullopt;
  const Trial other = search(point, others, restarts);
  if (other.misfit > allowed) return std::nullopt;
  return std::ranges::max(others, {}, [&](size_t k) {
    return std::abs(coordinate(k, other.point[k]) - coordinate(k, fitted[k]));
  });
}

Point LeastSquares::polish(const Point& fitted) const {
  return descend(evaluate(fitted), changed(fitted)).point;
}

Point LeastSquares::simplify(const Point& fitted) const {
  // As in Akaike's criterion, a parameter must gain twice the variance to stay.
  constexpr double kWorth = 2;
  Trial best = evaluate(fitted);
  std::vector<size_t> order = changed(fitted);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return std::abs(coordinate(i, fitted[i])); });
  for (const size_t i : order) {
    Point point = best.point;
    point[i] = unknowns_[i].start;
    const double allowed = best.misfit + kWorth * variance(best, kSmallError);
    Trial without = evaluate(point);
    if (without.misfit > allowed) without = descend(std::move(without), changed(point));
    if (without.misfit <= allowed) best = std::move(without);
  }
  return best.point;
}

std::vector<Determination> LeastSquares::determine(const Point& fitted, double factor) const {
  const double change = std::log(factor);
  const Trial at = evaluate(fitted);
  const double noise = variance(at, kModelError);
  const Columns up = slopes(at, all(), change);
  const Columns down = slopes(at, all(), -change);
  std::vector<Determination> found(unknowns_.size());
  for (const size_t i : all()) {
    // The others may move either way, each by about a factor of e at the cost of one error.
    Columns others = up;
    others.insert(others.end(), down.begin(), down.end());
    for (const size_t own : {i, i + up.size()}) std::ranges::fill(others[own], 0);
    const auto is_bounded = [&](const std::vector<double>& slope, double step) {
      const double value = nudged(i, fitted[i], step);
      std::vector<double> left = slope;
      for (double& one : left) one *= coordinate(i, value) - coordinate(i, fitted[i]);
      if (dot(left, left) <= noise) return false;
      const std::vector<double> moves =
          solve_ridge(others, left, noise, std::vector<double>(others.size()));
      std::vector<double> shares(up.size());
      for (size_t k = 0; k < others.size(); ++k) {
        shares[k % up.size()] += std::abs(moves[k]) * std::sqrt(dot(others[k], others[k]));
        for (size_t row = 0; row < left.size(); ++row) left[row] += others[k][row] * moves[k];
      }
      if (dot(left, left) + noise * dot(moves, moves) > noise) return true;
      found[i].traded_with = static_cast<int>(std::ranges::max_element(shares) - shares.begin());
      return false;
    };
    found[i].is_bounded_above = is_bounded(up[i], change);
    found[i].is_bounded_below = is_bounded(down[i], -change);
  }
  return found;
}

}  // namespace tg::observed
