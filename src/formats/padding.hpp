#pragma once

#include "graph/graph.hpp"

namespace tg {

/// Says that a value's size depends on the data: the value has its largest shape, of which `count`
/// elements along `axis` are meant. That axis has at least two, so it never looks like a broadcast.
struct Padding {
  int64_t axis;
  ValueId count;  ///< An int64 scalar.
};

}  // namespace tg
