#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "base/thread_pool.hpp"

// Bounded non-linear least squares for a few positive parameters, on a function that has plateaus
// and kinks, as one made of maxima does.
namespace tg::observed {

using Point = std::vector<double>;

/// A parameter moves by factors: its coordinate is log(value + offset).
struct Unknown {
  double start = 0;
  double least = 0;
  double most = 0;
  double offset = 0;  ///< A value that is too small to matter much. It lets the value reach 0.
  bool is_whole = false;
};

/// What the data says about one parameter, if the others may make up for a change of it.
struct Determination {
  bool is_bounded_below = false;
  bool is_bounded_above = false;
  int traded_with = -1;  ///< The parameter that makes up for most of a change, if one does.
};

class LeastSquares {
 public:
  /// Gives relative errors, always equally many. It is called from several threads at once.
  using Residuals = std::function<std::vector<double>(const Point&)>;

  LeastSquares(std::vector<Unknown> unknowns, Residuals residuals, ThreadPool& pool);

  Point start() const;

  /// Iterated local search: Levenberg-Marquardt from `from`, and then from up to `restarts` seeded
  /// jumps away from the best point so far. A weak prior pulls each parameter towards its start.
  Point minimise(const Point& from, int restarts) const;

  /// Backward elimination: puts each parameter back to its start if the others can fit as well.
  Point simplify(const Point& fitted) const;

  /// Levenberg-Marquardt on those parameters alone that have left their start.
  Point polish(const Point& fitted) const;

  /// A linearised profile likelihood, for a change by `factor` each way.
  std::vector<Determination> determine(const Point& fitted, double factor) const;

  /// Slopes do not show that a quite different point fits as well, as one often does if residuals
  /// are few. In that case this searches again with parameter `i` at its start, and gives the
  /// parameter that then takes its place, if one can.
  std::optional<size_t> substitute_for(const Point& fitted, size_t i, int restarts) const;

 private:
  struct Trial {
    Point point;
    std::vector<double> residuals;
    double misfit = 0;  ///< The sum of the squared residuals.
    double cost = 0;    ///< The misfit with the prior.
  };
  using Columns = std::vector<std::vector<double>>;

  double coordinate(size_t i, double value) const;
  /// The nearest value that parameter `i` can have, `step` away from `value`.
  double moved(size_t i, double value, double step) const;
  /// Like moved(), but a whole number moves by at least 1.
  double nudged(size_t i, double value, double step) const;
  Trial evaluate(Point point) const;
  /// For each of `free`, the slope of the residuals over `step`, or zeros at a bound.
  Columns slopes(const Trial& at, const std::vector<size_t>& free, double step) const;
  Point step_from(const Trial& at, std::vector<size_t> free, Columns columns, double damping) const;
  Trial descend(Trial at, const std::vector<size_t>& free) const;
  /// Tries long jumps of one parameter at a time, which can leave a plateau that has no slope.
  Trial scan(Trial at, const std::vector<size_t>& free) const;
  Trial search(const Point& from, const std::vector<size_t>& free, int restarts) const;
  std::vector<size_t> all() const;
  std::vector<size_t> changed(const Point& point) const;
  /// The variance of a residual, as the misfit estimates it.
  static double variance(const Trial& at, double least_error);

  std::vector<Unknown> unknowns_;
  Residuals residuals_;
  ThreadPool& pool_;
};

}  // namespace tg::observed
