#include "graph/ops/detections.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

/// Top, left, bottom, right.
using Box = std::array<float, 4>;

struct Hit {
  int64_t box;
  int64_t label;
  float score;
  int64_t place = 0;  ///< Before sorting.
};

WorkVector<Box> decode(const Detections& op, const Tensor& encoded, const Tensor& anchored) {
  const WorkVector<float> offsets = reals(encoded);
  const WorkVector<float> anchors = reals(anchored);
  const double scales[] = {op.y_scale, op.x_scale, op.height_scale, op.width_scale};
  WorkVector<Box> boxes(anchors.size() / 4);
  for (size_t i = 0; i < boxes.size(); ++i) {
    const float* offset = &offsets[i * encoded.type.shape[2]];
    for (const int axis : {0, 1}) {
      const double size = anchors[4 * i + axis + 2];
      const auto centre =
          static_cast<float>(offset[axis] / scales[axis] * size + anchors[4 * i + axis]);
      const auto reach =
          static_cast<float>(std::exp(offset[axis + 2] / scales[axis + 2]) / 2 * size);
      boxes[i][axis] = centre - reach;
      boxes[i][axis + 2] = centre + reach;
    }
  }
  return boxes;
}

float overlap(const Box& a, const Box& b) {
  const auto area = [](const Box& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  if (area(a) <= 0 || area(b) <= 0) return 0;
  float shared = 1;
  for (const int axis : {0, 1})
    shared *= std::max(std::min(a[axis + 2], b[axis + 2]) - std::max(a[axis], b[axis]), 0.F);
  return shared / (area(a) + area(b) - shared);
}

void sort_best_first(WorkVector<Hit>& hits) {
  const auto key = [](const Hit& hit) { return std::isnan(hit.score) ? -HUGE_VALF : hit.score; };
  // std::stable_sort allocates.
  for (int64_t i = 0; i < std::ssize(hits); ++i) hits[i].place = i;
  std::sort(hits.begin(), hits.end(), [&](const Hit& a, const Hit& b) {
    return key(a) == key(b) ? a.place < b.place : key(a) > key(b);
  });
}

WorkVector<Hit> suppress(const Detections& op, const WorkVector<Box>& boxes, WorkVector<Hit> hits,
                         int64_t most) {
  std::erase_if(hits, [&](const Hit& hit) { return !(hit.score >= op.score_threshold); });
  sort_best_first(hits);
  WorkVector<Hit> kept;
  kept.reserve(std::min(most, std::ssize(boxes)));
  for (const Hit& hit : hits) {
    if (std::ssize(kept) == most) break;
    const auto hides = [&](const Hit& better) {
      return overlap(boxes[better.box], boxes[hit.box]) > op.iou_threshold;
    };
    if (std::none_of(kept.begin(), kept.end(), hides)) kept.push_back(hit);
  }
  return kept;
}

class Scores {
 public:
  Scores(const Tensor& scores, int64_t classes)
      : all_(reals(scores)), shape_(scores.type.shape), classes_(classes) {}

  WorkVector<Hit> of_class(int64_t label) const {
    WorkVector<Hit> hits;
    for (int64_t box = 0; box < shape_[1]; ++box) hits.push_back(at(box, label));
    return hits;
  }

  /// `hits` has room for each class.
  void rank(int64_t box, WorkVector<Hit>& hits) const {
    for (int64_t label = 0; label < classes_; ++label) hits[label] = at(box, label);
    sort_best_first(hits);
  }

  WorkVector<Hit> best_of_each_box() const {
    WorkVector<Hit> best = of_class(0);
    for (Hit& hit : best) {
      for (int64_t label = 1; label < classes_; ++label) {
        if (const Hit other = at(hit.box, label); other.score > hit.score) hit = other;
      }
    }
    return best;
  }

 private:
  Hit at(int64_t box, int64_t label) const {
    return {box, label, all_[(box + 1) * shape_[2] - classes_ + label]};
  }

  WorkVector<float> all_;
  const Shape& shape_;
  int64_t classes_;
};

}  // namespace

void Detections::fields(FieldVisitor& visitor) {
  visitor.field("classes", classes);
  visitor.field("most", most);
  visitor.field("is_per_class", is_per_class);
  visitor.field("most_per_class", most_per_class);
  visitor.field("classes_per_box", classes_per_box);
  visitor.field("score_threshold", score_threshold);
  visitor.field("iou_threshold", iou_threshold);
  visitor.field("y_scale", y_scale);
  visitor.field("x_scale", x_scale);
  visitor.field("height_scale", height_scale);
  visitor.field("width_scale", width_scale);
}

std::vector<TensorType> Detections::infer(Types inputs) const {
  expect_inputs(inputs, 3);
  expect_rank("offset tensor", inputs[0], 3);
  expect_rank("score tensor", inputs[1], 3);
  const Shape& offsets = inputs[0].shape;
  const Shape& scores = inputs[1].shape;
  if (offsets[0] != 1 || scores[0] != 1 || offsets[1] == 0 || offsets[2] < 4 ||
      scores[1] != offsets[1] || inputs[2].shape != Shape{offsets[1], 4}) {
    bad_input("its offsets {}, scores {} and anchors {} do not fit together", describe(inputs[0]),
              describe(inputs[1]), describe(inputs[2]));
  }
  expect_range("count of classes", classes, std::max<int64_t>(scores[2] - 1, 1), scores[2]);
  expect_range("count of classes per box", classes_per_box, 1, kMostRows);
  expect_range("count of detections", most, 0, kMostRows / classes_per_box);
  if (is_per_class) expect_range("count of detections per class", most_per_class, 1, INT32_MAX);
  if (!(iou_threshold > 0 && iou_threshold <= 1))
    bad_input("its overlap threshold is {}, expected more than 0 and at most 1", iou_threshold);
  const int64_t rows = most * classes_per_box;
  return {{DType::F32, {1, rows, 4}},
          {DType::F32, {1, rows}},
          {DType::F32, {1, rows}},
          {DType::F32, {1}}};
}

std::optional<std::string> Detections::obstacle(Types inputs, Types outputs) const {
  const auto is_single = [](const TensorType& type) { return type.dtype == DType::F32; };
  const auto suits = [](const TensorType& type) {
    return type.dtype == DType::F32 || (type.dtype == DType::U8 && is_quantised(type));
  };
  return obstacle_unless(all_are(suits, inputs, {}) && inputs[0].dtype == inputs[2].dtype &&
                             all_are(is_single, {}, outputs),
                         inputs, outputs);
}

void Detections::evaluate(Tensors inputs, Tensors outputs) const {
  const WorkVector<Box> boxes = decode(*this, inputs[0], inputs[2]);
  const Scores scores(inputs[1], classes);
  const auto put = [&](int64_t row, const Hit& hit) {
    std::copy_n(boxes[hit.box].begin(), 4, &outputs[0].as<float>()[4 * row]);
    outputs[1].as<float>()[row] = static_cast<float>(hit.label);
    outputs[2].as<float>()[row] = hit.score;
  };
  WorkVector<Hit> hits;
  if (is_per_class) {
    hits.reserve(classes * std::min({most, most_per_class, std::ssize(boxes)}));
    for (int64_t label = 0; label < classes; ++label) {
      for (const Hit& hit :
           suppress(*this, boxes, scores.of_class(label), std::min(most, most_per_class)))
        hits.push_back(hit);
    }
    sort_best_first(hits);
    hits.resize(std::min(std::ssize(hits), most));
    for (int64_t i = 0; i < std::ssize(hits); ++i) put(i, hits[i]);
  } else {
    hits = suppress(*this, boxes, scores.best_of_each_box(), most);
    WorkVector<Hit> ranked(classes);
    for (int64_t i = 0; i < std::ssize(hits); ++i) {
      scores.rank(hits[i].box, ranked);
      for (int64_t j = 0; j < std::min(classes, classes_per_box); ++j)
        put(i * classes_per_box + j, ranked[j]);
    }
  }
  outputs[3].as<float>()[0] = static_cast<float>(hits.size());
}

}  // namespace tg::ops
