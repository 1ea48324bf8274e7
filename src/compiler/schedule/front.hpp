#pragma once

#include <limits>

#include "compiler/schedule/refine.hpp"

// The front of cycles against SRAM. Its points are fixed by the model and the target, whatever is
// asked of it, and a goal only picks among them. So a larger cap has all the plans of a smaller.
//
// A *family* is a variant with the techniques that its schedules may use. Its points lie at the
// budgets at which the estimated cycles fall by a further step. They are found by best-first
// bisection, and only those are simulated whose estimate comes within a margin of the best.
namespace tg::compiler {

/// A schedule with the SRAM that it was found for.
struct FrontPoint {
  const Variant* variant;
  Terms terms;
  double estimate;  ///< In cycles.
  Trial found;
  std::optional<Trial> refined;
  std::deque<Candidate> made;  ///< The candidates that refining has added.

  const Trial& best() const { return refined ? *refined : found; }
};

/// Asks for the least product of the cycles and a power of the bytes.
struct Goal {
  Techniques techniques;
  int64_t cap = kUnlimitedBytes;
  double exponent = 0;
  double most_cycles = std::numeric_limits<double>::infinity();
  double most_estimate = std::numeric_limits<double>::infinity();
  double price = 0;  ///< In cycles, for each byte of commands.
  double slack = 1;  ///< Points that are up to so many times the best are wanted too.
  /// A further condition, which a point with less SRAM may meet where a larger one does not.
  std::function<bool(const FrontPoint&)> accepts;

  /// The logarithm of that product.
  double score(int64_t bytes, double cycles) const;
};

class Front {
 public:
  /// `options` outlive this.
  Front(Variants::Lower lower, Costs& costs, const Options& options);
  ~Front();

  /// The points that meet the goal and are within its slack of the best, which comes first.
  std::vector<const FrontPoint*> best_points(const Goal& goal);

 private:
  struct Family;
  struct Budget;
  class Search;
  using Key = std::tuple<const Variant*, Terms, std::vector<const Candidate*>>;

  Family& family(const Variant& variant, const Terms& terms);
  /// Gives the point that each family has at its budget, and simulates those that are new.
  std::vector<FrontPoint*> points_at(std::span<const Budget> budgets);
  void refine_once(FrontPoint& point) const;

  Costs& costs_;
  Variants variants_;
  const Options& options_;
  std::map<std::pair<const Variant*, Terms>, std::unique_ptr<Family>> families_;
  std::map<Key, FrontPoint> points_;
};

}  // namespace tg::compiler
