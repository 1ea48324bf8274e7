#pragma once

#include "graph/ops/scatter.hpp"

// TFLite's UNSORTED_SEGMENT operators are a Scatter into a tensor that holds only one number.
namespace tg::tflite {

/// The result for an empty segment, in float32 or int32, for any kind but Replace.
double empty_segment(ops::Scatter::Kind kind, DType dtype);

}  // namespace tg::tflite
