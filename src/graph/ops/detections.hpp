#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// The end of an SSD detector, as TFLite has it: decodes offsets [1, N, 4 or more] against anchors
/// [N, 4], both (y, x, height, width), and suppresses overlaps by scores [1, N, classes], which may
/// have a background class first.
///
/// With R = most * classes_per_box, the float outputs are corners [1, R, 4], classes [1, R], scores
/// [1, R] and the count of boxes [1]. Unused rows are zeros.
struct Detections final : OpBase<Detections> {
  static constexpr std::string_view kName = "Detections";
  static constexpr int64_t kMostRows = 1 << 14;

  int64_t classes = 1;
  int64_t most = 0;
  /// Boxes suppress only those of their class. Otherwise each competes with its best class.
  bool is_per_class = false;
  int64_t most_per_class = 100;  ///< With is_per_class.
  int64_t classes_per_box = 1;   ///< Without it: how many classes are given for each box.
  float score_threshold = 0;
  float iou_threshold = 1;
  /// What the offsets are divided by.
  float y_scale = 1;
  float x_scale = 1;
  float height_scale = 1;
  float width_scale = 1;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.needs_exact_numbers = true, .ranks = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
