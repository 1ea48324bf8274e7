#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// From `begin` to before `end`.
struct Interval {
  int64_t begin;
  int64_t end;
};

/// How a kernel moves along one spatial axis.
struct WindowAxis {
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_before = 0;
  int64_t pad_after = 0;

  /// The distance from a kernel's first tap to past its last.
  int64_t reach(int64_t kernel) const { return (kernel - 1) * dilation + 1; }
  /// How many places the kernel takes on `input` elements. One that does not fit is bad input.
  int64_t positions(int64_t input, int64_t kernel) const;
  /// Where tap `tap` of place `position` lies in the input; outside it for padding.
  int64_t source(int64_t position, int64_t tap) const {
    return position * stride + tap * dilation - pad_before;
  }
  /// The taps of place `position` that lie within the input.
  Interval real_taps(int64_t position, int64_t input, int64_t kernel) const;
  bool operator==(const WindowAxis&) const = default;
};

struct Window {
  WindowAxis y;
  WindowAxis x;

  bool is_padded() const { return y.pad_before || y.pad_after || x.pad_before || x.pad_after; }
  /// Refuses, as bad input, numbers out of range.
  void verify(bool allow_negative_padding = false) const;
  void fields(FieldVisitor& visitor);
  bool operator==(const Window&) const = default;
};

}  // namespace tg::ops
