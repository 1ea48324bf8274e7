#pragma once

#include <functional>

#include "compiler/workload.hpp"

namespace tg::compiler {

/// Elements of a buffer, along any number of strided axes.
struct View {
  BufferId buffer = 0;
  DType type = DType::I8;
  int32_t zero_point = 0;
  int64_t offset = 0;  ///< In bytes, as are the strides.
  Shape shape;
  Shape strides;

  static View dense(BufferId buffer, DType type, int32_t zero_point, Shape shape);

  /// Only for a dense view.
  View reshaped(Shape other) const;
  View slice(size_t axis, int64_t start, int64_t count, int64_t step = 1) const;
  /// `axis` as two, of which the second has the extent `inner`.
  View split(size_t axis, int64_t inner) const;
  /// One index of the first axis, which vanishes.
  View at(int64_t index) const;
  /// The parts that span the last `rank` axes, in the order of the others.
  std::vector<View> boxes(size_t rank) const;
  View transposed(const Shape& order) const;
  /// NumPy's broadcasting, with strides of 0.
  View broadcast(const Shape& to) const;
  View with_zero_point(int64_t other) const;
  /// The stored numbers as they are.
  View raw() const { return with_zero_point(0); }

  /// For three axes, the last of them dense. An axis of stride 0 gets extent 1.
  FeatureMap map() const;
};

/// Cuts views of one shape into the three-axis boxes that an elementwise kernel takes, and visits
/// the matching boxes of all views together. The first view is written. The second is never
/// broadcast within a box; any further one may be.
void for_each_box(std::vector<View> views, int64_t max_extent,
                  const std::function<void(const std::vector<View>&)>& visit);

/// As for_each_box() for an output and an input that are dense along different axes: in each box,
/// the output is dense along the second axis. It gives false, and visits nothing, for other views.
bool for_each_transposing_box(std::vector<View> views, int64_t max_extent,
                              const std::function<void(const std::vector<View>&)>& visit);

}  // namespace tg::compiler
