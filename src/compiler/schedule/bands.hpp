#pragma once

#include "compiler/schedule/stripes.hpp"

// Column tiling: a cascade can run several times, each time from top to bottom through a band of
// columns. Its rolling buffers then need hold only a band, but the columns that two bands share are
// computed twice. To work in place it is also cut into tiers of rows, each of which goes through
// all bands, so that a tier may be written over what the tiers before it have read.
namespace tg::compiler {

/// The array works on pairs of columns, so bands start at even ones.
inline constexpr int64_t kColumnGranule = 2;

class Bands {
 public:
  /// Cuts the results of a Group of `tasks` into `count` bands. The tasks must outlive this.
  Bands(std::span<const Task* const> tasks, const Interleaving& interleaving,
        const Buffers& buffers, int64_t count);

  int64_t count() const { return std::ssize(columns_); }
  /// The columns of a task's output that a band needs, which may be none.
  Columns columns(int64_t band, size_t task) const { return columns_[band][task]; }
  /// The size of a row in a rolling buffer.
  int64_t row_bytes(BufferId rolling) const;
  /// The part of a task that lies in a band, over rolling buffers with rows of that size.
  Task part(int64_t band, size_t task) const;

 private:
  /// Bytes within a line, which is a row of a linear buffer or of one brick.
  using Stretch = Rows;
  struct RollingBuffer {
    int64_t lines_per_row = 1;
    int64_t whole_line = 0;  ///< These three sizes are in bytes.
    int64_t kept_line = 0;
    std::vector<int64_t> starts;  ///< By band: where the kept part starts.
  };

  void add_band(int64_t band, int64_t count, const Buffers& buffers);

  std::span<const Task* const> tasks_;
  std::vector<std::vector<Columns>> columns_;  ///< By band and task.
  std::map<BufferId, RollingBuffer> rolling_buffers_;
};

}  // namespace tg::compiler
