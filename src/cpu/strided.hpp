#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "graph/tensor.hpp"

namespace tg::cpu {

/// The strides of a tensor of shape `own` within `shape`; 0 where it is broadcast.
inline Shape broadcast_strides(const Shape& own, const Shape& shape) {
  Shape strides = strides_of(own);
  for (size_t axis = 0; axis < own.size(); ++axis) strides[axis] *= own[axis] > 1;
  strides.insert(strides.begin(), shape.size() - own.size(), 0);
  return strides;
}

/// Walks through `kCount` tensors together, along axes of any strides, in blocks of rows and
/// columns.
template <size_t kCount>
class StridedWalk {
 public:
  using Offsets = std::array<int64_t, kCount>;
  struct Axis {
    int64_t extent = 1;
    Offsets strides{};
  };

  /// Joins the axes that all tensors step through as one.
  StridedWalk(const Shape& shape, const std::array<Shape, kCount>& strides) {
    for (size_t index = 0; index < shape.size(); ++index) {
      if (shape[index] == 1) continue;
      Axis axis{shape[index]};
      bool joins = !outer_.empty();
      for (size_t i = 0; i < kCount; ++i) {
        axis.strides[i] = strides[i][index];
        joins = joins && outer_.back().strides[i] == axis.strides[i] * axis.extent;
      }
      if (joins) {
        axis.extent *= outer_.back().extent;
        outer_.pop_back();
      }
      outer_.push_back(axis);
    }
    for (Axis* axis : {&columns_, &rows_}) {
      if (outer_.empty()) return;
      *axis = outer_.back();
      outer_.pop_back();
    }
  }

  const Axis& rows() const { return rows_; }
  const Axis& columns() const { return columns_; }

  /// Takes as the rows an axis along which the first tensor is dense, if there is one.
  void prefer_dense_rows() {
    for (Axis& axis : outer_) {
      if (axis.strides[0] == 1) std::swap(axis, rows_);
    }
  }

  /// The offsets of the `index`th element.
  Offsets at(int64_t index) const {
    Offsets offsets{};
    advance(offsets, columns_, index % columns_.extent);
    return line_start(offsets, index / columns_.extent);
  }

  /// Calls `visit(offsets, rows, columns)` for the blocks of one of `shares` even shares.
  template <class Visit>
  void for_each_block(Offsets start, int64_t share, int64_t shares, const Visit& visit) const {
    int64_t lines = rows_.extent;
    for (const Axis& axis : outer_) lines *= axis.extent;
    int64_t columns = columns_.extent;
    int64_t line = 0;
    if (lines == 1) {
      advance(start, columns_, columns * share / shares);
      columns = columns * (share + 1) / shares - columns * share / shares;
    } else {
      line = lines * share / shares;
      lines = lines * (share + 1) / shares;
    }
    while (line < lines && columns > 0) {
      const int64_t rows = std::min(lines - line, rows_.extent - line % rows_.extent);
      visit(line_start(start, line), rows, columns);
      line += rows;
    }
  }

 private:
  static void advance(Offsets& offsets, const Axis& axis, int64_t steps) {
    for (size_t i = 0; i < kCount; ++i) offsets[i] += axis.strides[i] * steps;
  }

  Offsets line_start(Offsets offsets, int64_t line) const {
    advance(offsets, rows_, line % rows_.extent);
    line /= rows_.extent;
    for (auto axis = outer_.rbegin(); axis != outer_.rend(); line /= axis++->extent)
      advance(offsets, *axis, line % axis->extent);
    return offsets;
  }

  std::vector<Axis> outer_;
  Axis rows_;
  Axis columns_;
};

}  // namespace tg::cpu
