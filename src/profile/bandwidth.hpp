#pragma once

#include "profile/profile.hpp"

namespace tg::profile {

/// What the NPU moves on its memories' buses over one inference. Each instruction's bytes are taken
/// to flow evenly while it runs, and what a memory cannot take at once follows as soon as it can.
class Bandwidth {
 public:
  struct Span {
    double start = 0;
    double end = 0;

    double cycles() const { return end - start; }
  };

  explicit Bandwidth(const Profile& profile);

  /// `memory` is an index into Profile::memories().
  double bytes(size_t memory, Span span) const;
  /// Gives the span's bytes as a percentage of what the memory could have moved.
  double percent(size_t memory, Span span) const {
    return 100 * ratio(bytes(memory, span), span.cycles() * memories_[memory].bytes_per_cycle);
  }
  /// Finds the span of that length in which the memory moves the most bytes.
  Span busiest(size_t memory, double cycles) const;
  /// The longest time in which nothing moves on any bus.
  Span longest_gap() const { return longest_gap_; }

 private:
  struct Mark {
    double time = 0;
    double bytes = 0;  ///< The bytes that have moved up to the mark.
  };

  double bytes_until(size_t memory, double time) const;

  double cycles_;
  std::vector<Memory> memories_;
  std::vector<std::vector<Mark>> marks_;  ///< For each memory, the times at which its rate changes.
  Span longest_gap_;
};

}  // namespace tg::profile
