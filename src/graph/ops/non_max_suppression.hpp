#pragma once

#include <limits>

#include "graph/op.hpp"

namespace tg::ops {

/// Greedy selection among boxes [B, N, 4], each two opposite corners, by scores [B, C, N]. For each
/// image and class it takes, best first, up to `most` boxes whose score is over `score_threshold`
/// and whose intersection over union with each one taken is at most `iou_threshold`.
///
/// The outputs are int64 rows (image, class, box) [B * C * most, 3], and the int64 scalar count of
/// rows that are filled. The other rows are zeros.
struct NonMaxSuppression final : OpBase<NonMaxSuppression> {
  static constexpr std::string_view kName = "NonMaxSuppression";

  int64_t most = 0;
  float iou_threshold = 0;
  float score_threshold = -std::numeric_limits<float>::infinity();

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.needs_exact_numbers = true, .ranks = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
