#include "graph/ops/non_max_suppression.hpp"

#include <algorithm>
#include <cmath>

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

float overlap(const float* a, const float* b) {
  float shared = 1;
  for (const int i : {0, 1}) {
    const float end = std::min(std::max(a[i], a[i + 2]), std::max(b[i], b[i + 2]));
    const float begin = std::max(std::min(a[i], a[i + 2]), std::min(b[i], b[i + 2]));
    if (end <= begin) return 0;
    shared *= end - begin;
  }
  const auto area = [](const float* box) {
    return std::abs((box[2] - box[0]) * (box[3] - box[1]));
  };
  return shared / (area(a) + area(b) - shared);
}

WorkVector<int64_t> survivors(const NonMaxSuppression& op, const float* corners,
                              std::span<const float> scores) {
  WorkVector<int64_t> candidates;
  candidates.reserve(scores.size());
  for (int64_t box = 0; box < std::ssize(scores); ++box) {
    if (scores[box] > op.score_threshold) candidates.push_back(box);
  }
  std::sort(candidates.begin(), candidates.end(), [&](int64_t a, int64_t b) {
    return scores[a] == scores[b] ? a < b : scores[a] > scores[b];
  });
  WorkVector<int64_t> kept;
  kept.reserve(op.most);
  for (const int64_t box : candidates) {
    if (std::ssize(kept) == op.most) break;
    const auto hides = [&](int64_t other) {
      return overlap(corners + 4 * box, corners + 4 * other) > op.iou_threshold;
    };
    if (std::none_of(kept.begin(), kept.end(), hides)) kept.push_back(box);
  }
  return kept;
}

}  // namespace

void NonMaxSuppression::fields(FieldVisitor& visitor) {
  visitor.field("most", most);
  visitor.field("iou_threshold", iou_threshold);
  visitor.field("score_threshold", score_threshold);
}

std::vector<TensorType> NonMaxSuppression::infer(Types inputs) const {
  expect_inputs(inputs, 2);
  expect_rank("score tensor", inputs[1], 3);
  const Shape& scores = inputs[1].shape;
  if (inputs[0].shape != Shape{scores[0], scores[2], 4}) {
    bad_input("its boxes {} do not fit scores {}", describe(inputs[0]), describe(inputs[1]));
  }
  expect_range("count of boxes for each class", most, 0, scores[2]);
  return {{DType::I64, {scores[0] * scores[1] * most, 3}}, {DType::I64, {}}};
}

std::optional<std::string> NonMaxSuppression::obstacle(Types inputs, Types outputs) const {
  return obstacle_unless(all_are(is_plain_integer, {}, outputs), inputs, outputs);
}

void NonMaxSuppression::evaluate(Tensors inputs, Tensors outputs) const {
  const WorkVector<float> corners = reals(inputs[0]);
  const WorkVector<float> scores = reals(inputs[1]);
  const Shape& shape = inputs[1].type.shape;
  WorkVector<int64_t> rows;
  rows.reserve(outputs[0].type.elements());
  for (int64_t line = 0; most > 0 && line < shape[0] * shape[1]; ++line) {
    const int64_t image = line / shape[1];
    const std::span line_scores = std::span(scores).subspan(line * shape[2], shape[2]);
    for (const int64_t box : survivors(*this, &corners[image * shape[2] * 4], line_scores)) {
      rows.insert(rows.end(), {image, line % shape[1], box});
    }
  }
  outputs[1].set_ints(WorkVector<int64_t>{std::ssize(rows) / 3});
  rows.resize(outputs[0].type.elements());
  outputs[0].set_ints(rows);
}

}  // namespace tg::ops
