#pragma once

#include "npu/sim/memory.hpp"

// The scalar definitions of integer kernels without products, and of pooling. Numbers are dense and
// channels last.
namespace tg::sim {

using Numbers = std::vector<int64_t>;

/// What the output stage does between scaling and its function.
struct OutputRange {
  int32_t zero_point;
  int64_t min;
  int64_t max;
  DType type;  ///< It holds every value from min to max, unless nothing is clipped.
};
OutputRange output_range(const Kernel& kernel);

/// `input`, of size `shape`, is less its zero point and already upscaled.
/// Number is int64_t or float.
template <class Number>
void pool(const Matrix& matrix, const Extent& shape, const std::vector<Number>& input,
          std::vector<Number>& results);

/// Both take an `input` that is less its zero point.
void arg_max(const Matrix& matrix, const Numbers& input, Numbers& results);
void resize(const Matrix& matrix, const Numbers& input, Numbers& results);

/// Lets the accumulators of a kernel have started from `earlier`.
void accumulate(const Matrix& matrix, const Numbers& earlier, Numbers& results);

/// `a` and `b` are less their zero points and have their operands' shapes; they are overwritten.
/// The results are scaled and clamped.
void elementwise(const Vector& vector, Numbers& a, Numbers& b, Numbers& results);

void scale_and_clamp(const Kernel& kernel, Scale scale, Numbers& results);

/// Applies the output stage's function, if it has one, to clamped results. `table` is scratch.
void apply_function(const Kernel& kernel, const Regions& regions, Numbers& table, Numbers& results);

}  // namespace tg::sim
