#pragma once

#include "compiler/workload.hpp"

// Cascades: neighbouring tasks take turns to give a few rows each, so that a tensor between them
// needs only a rolling buffer. That buffer keeps the rows that the next stripe reads again.
namespace tg::compiler {

/// From `first` up to `end`.
struct Rows {
  int64_t first = 0;
  int64_t end = 0;

  int64_t count() const { return end - first; }
};
using Columns = Rows;

bool can_be_striped(const Instruction& kernel);

/// The rows of `input` that some rows of a kernel's output depend on; likewise for columns.
Rows rows_read(const Instruction& kernel, const FeatureMap& input, Rows output);
Columns columns_read(const Instruction& kernel, const FeatureMap& input, Columns output);

/// The kernel that gives just these rows, or columns.
Instruction stripe_of(const Instruction& kernel, Rows rows);
Instruction band_of(const Instruction& kernel, Columns columns);
/// The part of a kernel that gives some of its channels. If the kernel has its weights already,
/// each channel's must take equally many bytes.
Instruction slice_of(const Instruction& kernel, int64_t first, int64_t count);

/// At most `count` rows from the middle of a task's output, which stand for all its stripes.
Rows middle_rows(const Task& task, int64_t count);

/// `map` once its buffer, whose rows take `row_bytes`, holds only the latest `ring_rows`.
FeatureMap in_rolling_buffer(FeatureMap map, int64_t row_bytes, int64_t rolling_rows);

struct Stripe {
  size_t task = 0;  ///< Within its group.
  Rows rows;
};

struct Interleaving {
  std::vector<Stripe> stripes;  ///< In the order in which they run.
  /// The index after the last stripe of each tier.
  std::vector<size_t> tier_ends;
  /// For the buffers that only the group touches.
  std::map<BufferId, int64_t> rolling_rows;

  std::span<const Stripe> tier(size_t index) const {
    return std::span(stripes)
        .first(tier_ends[index])
        .subspan(index == 0 ? 0 : tier_ends[index - 1]);
  }
};

/// Tasks that can run in stripes together.
class Cascade {
 public:
  /// The cascade of the time steps from `first` up to `end`, whose tasks can all be striped. Gives
  /// nothing unless they see the tensors between them row by row.
  static std::optional<Cascade> of(const TimeSteps& time_steps, const Buffers& buffers,
                                   int64_t first, int64_t end);

  /// Whether the first task feeds another, and another the last.
  bool is_connected() const;
  /// In stripes of at most `height` rows, each as late as possible. The results are cut into
  /// `tiers` runs of rows, each of which starts with empty rolling buffers, and so computes the
  /// rows again that it shares with the one before.
  Interleaving interleave(int64_t height, int64_t tiers = 1) const;

 private:
  class Run;

  /// A map onto a buffer that the group writes.
  struct Link {
    size_t task;
    const FeatureMap* map;
    size_t tensor;      ///< An index into tensors_.
    int64_t first_row;  ///< Rows count from the start of the buffer.
  };
  struct Written {
    BufferId buffer;
    bool is_inner;
    std::vector<Link> writers;
    std::vector<Link> readers;
  };
  struct Member {
    const Instruction* kernel;
    std::vector<Link> inputs;
    Link output;
  };

  std::vector<Written> tensors_;
  std::vector<Member> members_;
};

}  // namespace tg::compiler
