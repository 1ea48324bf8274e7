#pragma once

#include <functional>

#include "compiler/schedule/candidates.hpp"

namespace tg::compiler {

inline constexpr int64_t kUnlimitedBytes = int64_t{1} << 40;

/// A workload with its layouts and memories chosen, and the candidates for running it.
struct Variant {
  Variant(Style lowered_in, Workload prepared, Costs& costs, const Techniques& techniques,
          ThreadPool& pool);

  Style style;
  Workload workload;
  TimeSteps time_steps;
  Candidates candidates;
};

/// Makes the variants of one model, each once.
class Variants {
 public:
  /// Gives the model's tasks.
  using Lower = std::function<const Workload&(Style)>;

  /// Candidates are found with all techniques of `options`, which outlive this. Searches may then
  /// use fewer.
  Variants(Lower lower, Costs& costs, const Options& options);

  bool has_batches() const;
  /// Where the SRAM is a fast scratch, the values of `largest_in_sram` that are worth a search.
  /// They descend from one that spills nothing to 0.
  std::vector<int64_t> spill_sizes(Style style) const;
  /// Tensors of more than `largest_in_sram` bytes spill to the arena. Choices that make no
  /// difference to the workload give the same variant.
  const Variant& get(Style style, int64_t largest_in_sram, const Techniques& techniques);

 private:
  /// The workload before its layouts are chosen.
  Workload prepared(Style style, int64_t largest_in_sram, const Techniques& techniques) const;

  Lower lower_;
  Costs& costs_;
  const Options& options_;
  std::map<std::tuple<Style, int64_t, Techniques>, const Variant*> by_choices_;
  std::map<std::tuple<Techniques, std::vector<int64_t>>, std::unique_ptr<Variant>> by_contents_;
};

}  // namespace tg::compiler
