#pragma once

#include "compiler/schedule/candidates.hpp"

namespace tg::compiler {

/// Candidates that follow each other through a whole workload.
struct Schedule {
  std::vector<const Candidate*> candidates;
  double cycles = 0;       ///< Estimated, with the price of the commands.
  int64_t sram_bytes = 0;  ///< What its fullest candidate takes, before prefetching and packing.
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
};

struct Terms {
  int64_t sram_bytes = 0;
  bool may_prefetch = true;
  double cycles_per_command_byte = 0;  ///< A price, to trade speed for a smaller file.
  Guesses guesses;
  /// If not 0, weights stay in SRAM from image to image as far as all then fits this many bytes.
  int64_t resident_room = 0;
};

/// The fastest schedule on these terms, by dynamic programming. Whatever time a candidate leaves
/// the constants' memory idle, and whatever SRAM it leaves free, go to the weights of later ones.
std::optional<Schedule> fastest_schedule(const Candidates& candidates, const Costs& costs,
                                         const Terms& terms);

/// The least `sram_bytes` for which there is a schedule.
int64_t least_schedule_bytes(const Candidates& candidates);

}  // namespace tg::compiler
