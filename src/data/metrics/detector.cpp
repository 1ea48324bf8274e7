#include "data/metrics/detector.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "base/words.hpp"

namespace tg::metrics {

using labels::Box;

namespace {

constexpr size_t kMostDetections = 100;
constexpr float kLeastScore = 0.001F;
constexpr double kSuppressingOverlap = 0.6;
/// Coordinates beyond this are pixels.
constexpr float kLargestShare = 3;

bool is_whole(float number) { return number == std::floor(number); }

/// Without leading 1s, as far as `rank` axes remain.
Shape without_batch(Shape shape, size_t rank) {
  while (shape.size() > rank && shape[0] == 1) shape.erase(shape.begin());
  return shape;
}

/// [candidates, values] or the reverse, or empty for any other shape.
Shape matrix_shape(const TensorType& type) {
  Shape shape = without_batch(type.shape, 2);
  if (shape.size() == 3 && shape[1] == 1) shape.erase(shape.begin() + 1);
  return shape.size() == 2 ? shape : Shape();
}

std::vector<Detection> best_of(std::vector<Detection> all, bool suppresses) {
  std::stable_sort(all.begin(), all.end(),
                   [](const Detection& a, const Detection& b) { return a.score > b.score; });
  std::vector<Detection> kept;
  for (size_t i = 0; i < all.size() && kept.size() < kMostDetections; ++i) {
    const auto hides = [&](const Detection& better) {
      return better.label == all[i].label && overlap(better.box, all[i].box) > kSuppressingOverlap;
    };
    if (!suppresses || std::none_of(kept.begin(), kept.end(), hides)) kept.push_back(all[i]);
  }
  return kept;
}

int64_t to_label(float number) { return std::abs(number) < 0x1p31F ? std::lround(number) : -1; }

}  // namespace

double overlap(const Box& box, const Box& other, bool is_crowd) {
  const auto area = [](const Box& b) { return double{b.right - b.left} * (b.bottom - b.top); };
  const Box shared{std::max(box.left, other.left), std::max(box.top, other.top),
                   std::min(box.right, other.right), std::min(box.bottom, other.bottom)};
  if (!(shared.right > shared.left && shared.bottom > shared.top)) return 0;
  return area(shared) / (is_crowd ? area(box) : area(box) + area(other) - area(shared));
}

class Detector::Matrix {
 public:
  Matrix(const Tensor& tensor, int64_t columns, bool is_transposed)
      : values_(tensor.reals()),
        columns_(columns),
        rows_(std::ssize(values_) / columns),
        row_step_(is_transposed ? 1 : columns),
        column_step_(is_transposed ? rows_ : 1) {}

  int64_t rows() const { return rows_; }
  float at(int64_t row, int64_t column) const {
    return values_[row * row_step_ + column * column_step_];
  }

  /// Whether at least nine in ten rows are so.
  template <class Predicate>
  bool mostly(const Predicate& holds) const {
    int64_t count = 0;
    for (int64_t row = 0; row < rows_; ++row) count += holds(row);
    return count * 10 >= rows_ * 9;
  }

  /// A small box in pixels gives itself away by its place.
  bool is_in_shares(int64_t row) const {
    return std::max({at(row, 0), at(row, 1), at(row, 2), at(row, 3)}) <= kLargestShare;
  }

  bool sums_to_one() const {
    return mostly([&](int64_t row) {
      float sum = 0;
      for (int64_t column = 0; column < columns_; ++column) sum += at(row, column);
      return std::abs(sum - 1) < 0.05F;
    });
  }

  /// For final boxes, of which the sample that learn() saw may have had none.
  bool has_pixels(int64_t rows) const {
    for (int64_t row = 0; row < rows; ++row) {
      if (!is_in_shares(row)) return true;
    }
    return false;
  }

 private:
  std::vector<float> values_;
  int64_t columns_;
  int64_t rows_;
  int64_t row_step_;
  int64_t column_step_;
};

std::optional<Detector> Detector::of(const Graph& graph, const labels::Anchors& anchors) {
  const auto image =
      graph.inputs.empty() ? std::nullopt : image_layout(graph.type(graph.inputs[0]).shape);
  std::optional<RawHead> raw =
      image ? RawHead::of(graph.types(graph.outputs), image->size, anchors) : std::nullopt;
  std::optional<Detector> detector = raw && raw->has_grids() ? Detector() : of_decoded(graph);
  if (!detector) return std::nullopt;
  if (image) detector->input_ = image->size;
  detector->raw_ = std::move(raw);
  detector->has_anchors_ = !anchors.numbers.empty();
  return detector;
}

std::optional<Detector> Detector::of_decoded(const Graph& graph) {
  Detector detector;
  const std::vector<TensorType> types = graph.types(graph.outputs);
  if (types.size() == 1) {
    const Shape shape = matrix_shape(types[0]);
    if (shape.empty() || std::min(shape[0], shape[1]) < 5) return std::nullopt;
    detector.is_transposed_ = shape[0] < shape[1];
    detector.columns_ = std::min(shape[0], shape[1]);
    return detector;
  }
  // With four classes the scores look like boxes, so a name has the first say.
  const auto fit = [&](size_t i) {
    const Shape shape = matrix_shape(types[i]);
    if (shape.empty() || (shape[1] != 4 && shape[0] != 4)) return 0;
    return lower_case(graph.values[graph.outputs[i]].name).find("box") != std::string::npos ? 2 : 1;
  };
  for (size_t i = 0; i < types.size(); ++i) {
    if (fit(i) > fit(detector.boxes_)) detector.boxes_ = i;
  }
  if (types.empty() || fit(detector.boxes_) == 0) return std::nullopt;
  const int64_t boxes = types[detector.boxes_].elements() / 4;
  detector.is_transposed_ = matrix_shape(types[detector.boxes_])[1] != 4;
  std::vector<size_t> lists;
  for (size_t i = 0; i < types.size(); ++i) {
    if (i != detector.boxes_ && types[i].elements() == boxes) lists.push_back(i);
    if (types[i].elements() == 1) detector.count_ = i;
  }
  if (lists.size() == 2 && types.size() == (detector.count_ ? 4U : 3U)) {
    // TFLite's operator gives boxes, classes and scores. TensorFlow 2 converts it in another order.
    detector.form_ = Form::Lists;
    detector.labels_ = lists[detector.boxes_ == 0 ? 0 : 1];
    detector.scores_ = lists[detector.boxes_ == 0 ? 1 : 0];
    return detector;
  }
  if (types.size() != 2 || boxes < 2) return std::nullopt;
  detector.form_ = Form::BoxesAndScores;
  detector.scores_ = 1 - detector.boxes_;
  const TensorType& scores = types[detector.scores_];
  const Shape shape = matrix_shape(scores);
  detector.columns_ = scores.elements() / boxes;
  const bool fits = scores.elements() == boxes ||
                    (!shape.empty() && shape[detector.is_transposed_ ? 1 : 0] == boxes);
  return fits && detector.columns_ > 0 ? std::optional(detector) : std::nullopt;
}

void Detector::learn_boxes(const Matrix& boxes) {
  has_corners_ = boxes.mostly([&](int64_t row) {
    return boxes.at(row, 2) >= boxes.at(row, 0) && boxes.at(row, 3) >= boxes.at(row, 1);
  });
  const bool has_sizes = boxes.mostly([&](int64_t row) {
    return std::min({boxes.at(row, 0), boxes.at(row, 1), boxes.at(row, 2), boxes.at(row, 3)}) >= 0;
  });
  if (!has_corners_ && !has_sizes) {
    unsupported(
        "its boxes are neither corners nor centres and sizes, so they still need their anchors. "
        "Give an SSD's with --anchors, or export the model with its box decoding");
  }
  is_in_pixels_ = !boxes.mostly([&](int64_t row) { return boxes.is_in_shares(row); });
}

void Detector::learn(std::span<const Tensor> outputs, int64_t named_classes) {
  if (raw_ && raw_->learn(outputs, named_classes)) return;
  raw_.reset();
  if (has_anchors_) bad_input("--anchors has no effect here: this is no raw YOLOv5 or SSD head");
  if (form_ == Form::Lists) return;
  const bool is_joined = form_ == Form::Rows;
  // Four scores have the shape of a box, but boxes never sum to 1.
  if (!is_joined && columns_ == 4 && Matrix(outputs[boxes_], 4, is_transposed_).sums_to_one())
    std::swap(boxes_, scores_);
  learn_boxes(Matrix(outputs[boxes_], is_joined ? columns_ : 4, is_transposed_));
  const Matrix scores(outputs[scores_], columns_, is_transposed_);
  if (is_joined && has_corners_ && columns_ == 6 &&
      scores.mostly([&](int64_t row) { return is_whole(scores.at(row, 5)); })) {
    form_ = Form::FinalRows;
    return;
  }
  first_class_ = is_joined ? 4 : 0;
  for (int64_t row = 0; row < scores.rows(); ++row) {
    for (int64_t column = first_class_; column < columns_; ++column) {
      const float score = scores.at(row, column);
      if (score >= -0.02F && score <= 1.02F) continue;
      unsupported(
          "its scores are no probabilities: one is {}. Export the model with its last sigmoid or "
          "softmax",
          score);
    }
  }
  if (is_joined) {
    has_objectness_ = columns_ > 5 && (named_classes == columns_ - 5 ||
                                       (named_classes != columns_ - 4 && !is_transposed_));
    first_class_ += has_objectness_;
  } else if (columns_ > 1 && scores.sums_to_one()) {
    first_class_ = 1;
  }
}

std::optional<int64_t> Detector::classes() const {
  if (raw_) return raw_->classes();
  if (form_ == Form::Lists || form_ == Form::FinalRows) return std::nullopt;
  return columns_ - first_class_;
}

Box Detector::in_shares(Box box, bool is_in_pixels) const {
  if (!is_in_pixels) return box;
  if (!input_) unsupported("its boxes are in pixels, but its first input is no image");
  const auto width = static_cast<float>(input_->width), height = static_cast<float>(input_->height);
  return {box.left / width, box.top / height, box.right / width, box.bottom / height};
}

std::vector<Detection> Detector::from_lists(std::span<const Tensor> outputs) const {
  const Matrix boxes(outputs[boxes_], 4, is_transposed_);
  std::vector<float> labels = outputs[labels_].reals(), scores = outputs[scores_].reals();
  if (!std::ranges::all_of(labels, is_whole) ||
      std::ranges::any_of(scores, [](float x) { return x >= 2; }))
    std::swap(labels, scores);
  int64_t rows = std::min({boxes.rows(), std::ssize(labels), std::ssize(scores)});
  if (count_) rows = std::min(rows, to_label(outputs[*count_].reals()[0]));
  const bool is_in_pixels = boxes.has_pixels(rows);
  // TensorFlow, which alone gives a count, has y first.
  const int64_t x = count_ ? 1 : 0, y = 1 - x;
  std::vector<Detection> all;
  for (int64_t row = 0; row < rows; ++row) {
    const Box box{boxes.at(row, x), boxes.at(row, y), boxes.at(row, x + 2), boxes.at(row, y + 2)};
    if (scores[row] >= kLeastScore)
      all.push_back({in_shares(box, is_in_pixels), to_label(labels[row]), scores[row]});
  }
  return all;
}

std::vector<Detection> Detector::from_candidates(std::span<const Tensor> outputs) const {
  const Matrix scores(outputs[scores_], columns_, is_transposed_);
  const std::optional<Matrix> apart =
      boxes_ == scores_ ? std::nullopt : std::optional(Matrix(outputs[boxes_], 4, is_transposed_));
  const Matrix& boxes = apart ? *apart : scores;
  const bool is_in_pixels =
      form_ == Form::FinalRows ? boxes.has_pixels(boxes.rows()) : is_in_pixels_;
  std::vector<Detection> all;
  for (int64_t row = 0; row < std::min(scores.rows(), boxes.rows()); ++row) {
    Detection found;
    if (form_ == Form::FinalRows) {
      found = {.label = to_label(scores.at(row, 5)), .score = scores.at(row, 4)};
    } else {
      for (int64_t column = first_class_; column < columns_; ++column) {
        if (scores.at(row, column) > found.score)
          found = {.label = column - first_class_, .score = scores.at(row, column)};
      }
      if (has_objectness_) found.score *= scores.at(row, 4);
    }
    const Box raw{boxes.at(row, 0), boxes.at(row, 1), boxes.at(row, 2), boxes.at(row, 3)};
    found.box = in_shares(
        has_corners_ ? raw : Box::around(raw.left, raw.top, raw.right, raw.bottom), is_in_pixels);
    if (found.score >= kLeastScore) all.push_back(found);
  }
  return all;
}

std::vector<Detection> Detector::detect(std::span<const Tensor> outputs) const {
  if (raw_) {
    std::vector<Detection> all = raw_->candidates(outputs);
    std::erase_if(all, [](const Detection& one) { return !(one.score >= kLeastScore); });
    return best_of(std::move(all), true);
  }
  return best_of(form_ == Form::Lists ? from_lists(outputs) : from_candidates(outputs),
                 classes().has_value());
}

std::string Detector::describe() const {
  if (raw_) return raw_->describe();
  if (form_ == Form::Lists)
    return fmt::format("final boxes by their corners ({} first), classes and scores",
                       count_ ? 'y' : 'x');
  if (form_ == Form::FinalRows) return "final boxes by their corners, each with score and class";
  const std::string boxes =
      fmt::format("boxes by their {} in {}", has_corners_ ? "corners" : "centres and sizes",
                  is_in_pixels_ ? "pixels" : "shares of the input");
  return fmt::format("{}, and {}{}", boxes,
                     has_objectness_     ? "objectness before "
                     : first_class_ == 1 ? "the background before "
                                         : "",
                     count_text(*classes(), "class score"));
}

}  // namespace tg::metrics
