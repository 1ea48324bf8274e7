#pragma once

#include "compiler/costs.hpp"
#include "compiler/options.hpp"

namespace tg::compiler {

/// A candidate for running one task, or a cascade of several, with estimates of what it takes.
struct Candidate {
  int64_t first = 0;  ///< It spans the time steps from `first` to before `end`.
  int64_t end = 0;
  int64_t stripe_rows = 0;         ///< If it runs in stripes, as every group does.
  int64_t bands = 1;               ///< Of columns, which the group runs through in turn.
  int64_t tiers = 1;               ///< Of rows, each of which goes through all bands.
  int64_t slice_channels = 0;      ///< If its one task runs in slices, each with its own weights.
  const Tuning* tuning = nullptr;  ///< The tuning of its task, if it has only one.
  uint32_t staged = 0;             ///< A bit for each task whose weights are copied to SRAM.
  int64_t repetitions = 1;         ///< So many tasks need the same weights.
  /// If not 0, it picks other blocks for the kernels than those with the best estimate.
  uint32_t block_choice = 0;
  std::vector<Overlap> overlaps;  ///< Between BufferIds.

  double cycles = 0;          ///< Once its staged weights are there.
  double closing_cycles = 0;  ///< The cycles that remain after the last weight slice has arrived.
  double sram_cycles = 0;
  /// The bytes that its kernels read from the constants, commands among them.
  int64_t direct_bytes = 0;
  int64_t command_bytes = 0;
  int64_t staged_bytes = 0;
  int64_t opening_bytes = 0;  ///< The staged bytes that it cannot start without.
  int64_t held_bytes = 0;     ///< The staged bytes that are in SRAM at once.
  int64_t tensor_bytes = 0;   ///< The SRAM of all tensors that are alive meanwhile.

  bool stages(size_t task) const { return staged >> task & 1; }
  bool is_fused() const { return end > first + 1; }
  bool is_tiled() const { return stripe_rows > 0 || slice_channels > 0; }
  int64_t sram_bytes() const { return tensor_bytes + held_bytes; }
};

/// For each time step, the candidates that start there and that no other beats in every respect. A
/// time step that is no task has one, which takes no time.
using Candidates = std::vector<std::vector<Candidate>>;

Candidates find_candidates(const Workload& workload, const TimeSteps& time_steps, Costs& costs,
                           const Techniques& techniques, ThreadPool& pool);

}  // namespace tg::compiler
