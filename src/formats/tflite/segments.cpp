#include "formats/tflite/segments.hpp"

#include <limits>

namespace tg::tflite {

double empty_segment(ops::Scatter::Kind kind, DType dtype) {
  constexpr double kLargestFloat = std::numeric_limits<float>::max();
  if (kind == ops::Scatter::Kind::Min) return is_float(dtype) ? kLargestFloat : INT32_MAX;
  if (kind == ops::Scatter::Kind::Max) return is_float(dtype) ? -kLargestFloat : INT32_MIN;
  return kind == ops::Scatter::Kind::Mul ? 1 : 0;
}

}  // namespace tg::tflite
