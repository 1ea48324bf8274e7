#pragma once

#include <algorithm>

#include "kernels/conv_method.hpp"

// A band's input with its padding in memory, so that kernels meet no edges.
namespace tg::kernels {

/// The elements from `begin` up to `end` of a padded row come from the input, from `source` on.
struct RowSpan {
  explicit RowSpan(const ConvGeometry& g)
      : size(padded_width(g) * g.in_channels),
        begin(std::clamp<int64_t>(int64_t{g.pad_left} * g.in_channels, 0, size)),
        end(std::clamp<int64_t>((int64_t{g.pad_left} + g.in_width) * g.in_channels, begin, size)),
        source(begin < end ? begin - int64_t{g.pad_left} * g.in_channels : 0) {}

  int64_t size, begin, end, source;
};

/// Calls `copy(from, to, count)` and `fill(to, count)`, all in elements, to make the padded rows of
/// a band.
template <class Copy, class Fill>
void pad_rows(const ConvGeometry& g, const Band& band, const Copy& copy, const Fill& fill) {
  const RowSpan span(g);
  const int64_t in_size = int64_t{g.in_width} * g.in_channels;
  const int64_t top = band.first_row * g.stride_y - g.pad_top;
  const int64_t rows = padded_rows(g, band.rows);
  const int64_t first = std::clamp<int64_t>(-top, 0, rows);
  const int64_t end = std::clamp<int64_t>(g.in_height - top, first, rows);
  int64_t filled = 0;
  const int64_t at_once = span.size == in_size && g.pad_left == 0 ? end - first : 1;
  for (int64_t y = first; y < end; y += at_once) {
    const int64_t to = y * span.size + span.begin;
    if (to > filled) fill(filled, to - filled);
    filled = to + (span.end - span.begin) * at_once;
    copy((top + y) * in_size + span.source, to, filled - to);
  }
  if (rows * span.size > filled) fill(filled, rows * span.size - filled);
}

/// Adjacent elements of a window.
struct ElementRun {
  int64_t offset;
  int64_t count;
};

/// Gives the runs for `depth` channels of each tap, in the order of the weights, within rows of
/// `width` pixels.
inline std::vector<ElementRun> window_runs(const ConvGeometry& g, int64_t width, int64_t depth) {
  std::vector<ElementRun> runs;
  for (int64_t y = 0; y < g.kernel_height; ++y) {
    for (int64_t x = 0; x < g.kernel_width; ++x) {
      const int64_t offset = (y * g.dilation_y * width + x * g.dilation_x) * g.in_channels;
      if (runs.empty() || runs.back().offset + runs.back().count != offset)
        runs.push_back({offset, 0});
      runs.back().count += depth;
    }
  }
  return runs;
}

/// Where the windows of `rows` output rows start, in bytes.
inline std::vector<int64_t> window_starts(const ConvGeometry& g, int64_t width, int64_t rows,
                                          int element_bytes) {
  std::vector<int64_t> starts;
  for (int64_t y = 0; y < rows; ++y) {
    for (int64_t x = 0; x < g.out_width; ++x)
      starts.push_back((y * g.stride_y * width + x * g.stride_x) * g.in_channels * element_bytes);
  }
  return starts;
}

}  // namespace tg::kernels
