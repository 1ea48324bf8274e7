#pragma once

#include "base/function_ref.hpp"
#include "graph/graph.hpp"

namespace tg::ops {

/// The most iterations of a loop, counting those of the loops within it.
inline constexpr int64_t kMaxIterations = 1 << 17;

/// Runs `body` while a condition holds, and at most a given number of times.
///
///     inputs:         limit, condition, carried..., captured...
///     body's inputs:  iteration, carried..., captured...
///     body's outputs: condition, carried..., scanned...
///     outputs:        carried..., stacked..., count of iterations
///
/// The limit, the iteration (from 0) and the count are int64 scalars; a condition is a single Bool.
/// Carried values keep their types. Each scanned value is stacked along a new first axis of `rows`
/// elements, with zeros past the count. More iterations than rows, or than kMaxIterations, are an
/// error. For a while loop, compute the condition once before the Loop and again at the body's end.
struct Loop final : OpBase<Loop> {
  static constexpr std::string_view kName = "Loop";

  Subgraph body;
  int64_t carried = 0;  ///< How many values are carried.
  int64_t rows = 0;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.needs_exact_numbers = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void verify(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;

  /// Calls `run_body(iteration, goes_on)` within the limits above, and gives the count.
  int64_t iterate(int64_t limit, bool goes_on, FunctionRef<int64_t, bool&> run_body) const;
};

}  // namespace tg::ops
