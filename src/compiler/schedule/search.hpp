#pragma once

#include "compiler/schedule/candidates.hpp"

namespace tg::compiler {

/// Candidates that follow each other through a whole workload.
struct Schedule {
  std::vector<const Candidate*> candidates;
  double cycles = 0;       ///< Estimated, with the price of the commands.
  int64_t sram_bytes = 0;  ///< What its fullest candidate takes, before prefetching and packing.

  void append(const Candidate& candidate) {
    candidates.push_back(&candidate);
    sram_bytes = std::max(sram_bytes, candidate.sram_bytes());
  }
};

/// Rules of thumb for what the search cannot see. No one set is best for all models.
struct Guesses {
  /// The part of the free SRAM that weights can use, since it may lie in pieces.
  double usable_share = 1;
  double transfer_slowdown = Costs::kTransferSlowdown;
  // Penalties are shares of the time that the bytes take to read.
  double direct_penalty = 0.1;  ///< Reads from the constants delay transfers.
  double lump_penalty =
      0.3;  ///< On staged weights that are large for the SRAM: they seldom fit early.
  uint32_t noise_seed = 0;  ///< If not 0, each estimate is changed by a few hundredths.

  auto operator<=>(const Guesses&) const = default;
};

struct Terms {
  int64_t sram_bytes = 0;
  bool may_fuse = true;
  bool may_tile = true;
  bool may_prefetch = true;
  bool keeps_weights = false;  ///< They stay in SRAM between repetitions, as far as they fit.
  double cycles_per_command_byte = 0;  ///< A price, to trade speed for a smaller file.
  Guesses guesses;

  bool allows(const Candidate& candidate) const {
    return (may_fuse || !candidate.is_fused()) && (may_tile || !candidate.is_tiled());
  }
  auto operator<=>(const Terms&) const = default;
};

/// The fastest schedule on these terms, by dynamic programming. Whatever time a candidate leaves
/// the constants' memory idle, and whatever SRAM it leaves free, go to the weights of later ones.
std::optional<Schedule> fastest_schedule(const Candidates& candidates, const Costs& costs,
                                         const Terms& terms);

/// The least `sram_bytes` for which there is a schedule.
int64_t least_schedule_bytes(const Candidates& candidates, const Terms& terms);

}  // namespace tg::compiler
