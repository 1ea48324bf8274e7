#include "data/metrics/raw_head.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"

namespace tg::metrics {
namespace {

using labels::Box;

/// YOLOv8 gives the distance to each side as a distribution over so many cells.
constexpr int64_t kBins = 16;
constexpr int64_t kYoloV5Anchors = 3;
/// Widths and heights in pixels, from the finest grid.
constexpr float kYoloV5Sizes[] = {10, 13, 16,  30,  33, 23,  30,  61,  62,
                                  45, 59, 119, 116, 90, 156, 198, 373, 326};
constexpr int64_t kCocoClasses = 80;

float sigmoid(float x) { return 1 / (1 + std::exp(-x)); }

/// The mean of the softmax of these bins.
float distance(const float* bins) {
  const float most = *std::max_element(bins, bins + kBins);
  float sum = 0, weighted = 0;
  for (int64_t bin = 0; bin < kBins; ++bin) {
    const float weight = std::exp(bins[bin] - most);
    sum += weight;
    weighted += weight * static_cast<float>(bin);
  }
  return weighted / sum;
}

float ratio(int64_t a, int64_t b) { return static_cast<float>(a) / static_cast<float>(b); }

}  // namespace

std::optional<RawHead> RawHead::of(std::span<const TensorType> outputs, ImageSize input,
                                   const labels::Anchors& anchors) {
  RawHead blank;
  blank.input_ = input;
  blank.anchors_ = anchors;
  blank.has_own_anchors_ = !anchors.numbers.empty();
  if (RawHead head = blank; head.take_grids(outputs)) return head;
  if (RawHead head = blank; outputs.size() == 1 && head.take_joined_grids(outputs[0])) return head;
  if (RawHead head = blank; head.take_bins_and_scores(outputs)) return head;
  if (RawHead head = blank; head.take_offsets_and_scores(outputs)) return head;
  return std::nullopt;
}

void RawHead::add_cells(int64_t stride, int64_t level) {
  const float width = ratio(stride, input_.width), height = ratio(stride, input_.height);
  for (int64_t y = 0; y * stride < input_.height; ++y) {
    for (int64_t x = 0; x * stride < input_.width; ++x)
      places_.push_back({ratio(x, 1) * width, ratio(y, 1) * height, width, height, level});
  }
}

/// The outputs of one grid are joined in their order.
bool RawHead::take_grids(std::span<const TensorType> outputs) {
  std::map<int64_t, std::vector<Block>> by_stride;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Shape& shape = outputs[i].shape;
    if (shape.size() < 4 || shape.size() > 5 || shape[0] != 1 || outputs[i].elements() == 0)
      return false;
    const auto is_grid = [&](int64_t stride, size_t axis) {
      return shape[axis] == ceil_div(input_.height, stride) &&
             shape[axis + 1] == ceil_div(input_.width, stride);
    };
    int64_t stride = 4;
    while (stride <= 128 && !is_grid(stride, 2) && !(shape.size() == 4 && is_grid(stride, 1)))
      stride *= 2;
    if (stride > 128) return false;
    std::vector<Block>& blocks = by_stride[stride];
    const int64_t cells = ceil_div(input_.height, stride) * ceil_div(input_.width, stride);
    if (shape.size() == 5) {
      if (shape[1] != kYoloV5Anchors) return false;
      family_ = Family::YoloV5;
      for (int64_t anchor = 0; anchor < shape[1]; ++anchor)
        blocks.push_back({i, 0, cells, 0, shape[4], shape[4], 1, anchor * cells * shape[4]});
    } else if (is_grid(stride, 2)) {
      blocks.push_back({i, 0, cells, 0, shape[1], 1, cells});
    } else {
      blocks.push_back({i, 0, cells, 0, shape[3], shape[3], 1});
    }
  }
  for (auto& [stride, blocks] : by_stride) {
    // Exporters of YOLOv8 put the boxes before or after the scores.
    std::ranges::stable_partition(
        blocks, [&](const Block& one) { return blocks.size() == 2 && one.columns == 4 * kBins; });
    int64_t columns = 0;
    for (Block& block : blocks) {
      block.first_row = std::ssize(places_);
      block.first_column = std::exchange(columns, columns + block.columns);
      blocks_.push_back(block);
    }
    if (!places_.empty() && columns != columns_) return false;
    columns_ = columns;
    add_cells(stride, places_.empty() ? 0 : places_.back().level + 1);
  }
  has_grids_ = true;
  return by_stride.size() > 1 && columns_ > 5;
}

bool RawHead::take_joined_grids(const TensorType& output) {
  if (output.rank() != 3 || output.shape[0] != 1) return false;
  for (int64_t level = 0; level < 4; ++level) {
    add_cells(8 << level, level);
    const auto rows = std::ssize(places_);
    if (level < 2) continue;
    if (output.shape[1] == rows || output.shape[2] == rows) {
      columns_ = output.elements() / rows;
      const bool is_by_row = output.shape[1] == rows;
      blocks_ = {{0, 0, rows, 0, columns_, is_by_row ? columns_ : 1, is_by_row ? 1 : rows}};
      return columns_ > 4;
    }
    if (output.shape[1] != kYoloV5Anchors * rows) continue;
    // Within each grid come all cells for one anchor, and then for the next.
    const int64_t width = output.shape[2];
    for (int64_t first = 0, cells = 0; first < rows; first += cells) {
      cells = std::ranges::count(places_, places_[first].level, &Place::level);
      for (int64_t anchor = 0; anchor < kYoloV5Anchors; ++anchor) {
        blocks_.push_back({0, first, cells, anchor * width, width, width, 1,
                           (first * kYoloV5Anchors + anchor * cells) * width});
      }
    }
    columns_ = kYoloV5Anchors * width;
    family_ = Family::YoloV5;
    return width > 5;
  }
  return false;
}

/// YOLOv8's joined grids, with the boxes' bins in one output and the scores in another.
bool RawHead::take_bins_and_scores(std::span<const TensorType> outputs) {
  if (outputs.size() != 2) return false;
  for (const size_t bins : {0, 1}) {
    RawHead head = *this;
    RawHead scores = *this;
    // A head with few classes has too few columns to be one by itself.
    scores.take_joined_grids(outputs[1 - bins]);
    if (!head.take_joined_grids(outputs[bins]) || head.columns_ != 4 * kBins ||
        scores.blocks_.size() != 1 || scores.places_.size() != head.places_.size())
      continue;
    // With as many places as bins, only the scores show which axis is which.
    if (Block& block = head.blocks_[0];
        block.rows == block.columns && scores.blocks_[0].column_step != 1) {
      std::swap(block.row_step, block.column_step);
    }
    head.blocks_.push_back(scores.blocks_[0]);
    head.blocks_[0].output = bins;
    head.blocks_[1].output = 1 - bins;
    head.blocks_[1].first_column = head.columns_;
    head.columns_ += scores.columns_;
    head.has_grids_ = true;
    *this = std::move(head);
    return true;
  }
  return false;
}

/// The defaults of TensorFlow's object detection API: six grids, and scales from 0.2 to 0.95.
void RawHead::add_ssd_anchors() {
  constexpr int64_t kLevels = 6;
  const auto scale = [](int64_t level) {
    return level == kLevels ? 1 : 0.2F + 0.75F * ratio(level, kLevels - 1);
  };
  for (int64_t level = 0; level < kLevels; ++level) {
    const float own = scale(level);
    std::vector<std::pair<float, float>> scales_and_aspects = {{0.1F, 1}, {own, 2}, {own, 0.5F}};
    if (level > 0) {
      scales_and_aspects = {{own, 1}, {own, 2},       {own, 0.5F},
                            {own, 3}, {own, 0.3333F}, {std::sqrt(own * scale(level + 1)), 1}};
    }
    const int64_t rows = ceil_div(input_.height, int64_t{16} << level);
    const int64_t columns = ceil_div(input_.width, int64_t{16} << level);
    const int64_t side = std::min(input_.height, input_.width);
    for (int64_t cell = 0; cell < rows * columns; ++cell) {
      for (const auto& [size, aspect] : scales_and_aspects) {
        places_.push_back({ratio(2 * (cell % columns) + 1, 2 * columns),
                           ratio(2 * (cell / columns) + 1, 2 * rows),
                           size * std::sqrt(aspect) * ratio(side, input_.width),
                           size / std::sqrt(aspect) * ratio(side, input_.height)});
      }
    }
  }
  anchors_.has_y_first = true;
}

bool RawHead::take_offsets_and_scores(std::span<const TensorType> outputs) {
  if (outputs.size() != 2 || outputs[0].rank() < 3 || outputs[1].rank() < 3) return false;
  const size_t boxes = outputs[0].shape.back() == 4 ? 0 : 1;
  const int64_t rows = outputs[boxes].elements() / 4, scores = outputs[1 - boxes].shape.back();
  if (outputs[boxes].shape.back() != 4 || scores == 0 ||
      outputs[1 - boxes].elements() != rows * scores)
    return false;
  const std::vector<float>& given = anchors_.numbers;
  if (!has_own_anchors_) {
    add_ssd_anchors();
  } else if (std::ssize(given) != 4 * rows) {
    bad_input("--anchors has {} numbers, but the model has {} boxes, of which each needs four",
              given.size(), rows);
  }
  const size_t x = anchors_.has_y_first ? 1 : 0, y = 1 - x;
  for (size_t i = 0; i < given.size(); i += 4)
    places_.push_back({given[i + x], given[i + y], given[i + 2 + x], given[i + 2 + y]});
  family_ = Family::Ssd;
  columns_ = 4 + scores;
  blocks_ = {{boxes, 0, rows, 0, 4, 4, 1}, {1 - boxes, 0, rows, 4, scores, scores, 1}};
  return std::ssize(places_) == rows;
}

std::vector<float> RawHead::table(std::span<const Tensor> outputs) const {
  const int64_t width = per_place_ * columns_;
  std::vector<float> all(places_.size() * width);
  for (const Block& block : blocks_) {
    const std::vector<float> values = outputs[block.output].reals();
    for (int64_t row = 0; row < block.rows; ++row) {
      for (int64_t column = 0; column < block.columns; ++column) {
        all[(block.first_row + row) * width + block.first_column + column] =
            values[block.start + row * block.row_step + column * block.column_step];
      }
    }
  }
  return all;
}

/// A decoded box moves with its place, and an offset does not.
bool RawHead::follows_places(const std::vector<float>& table) const {
  const auto correlation = [&](float Place::* side) {
    double a = 0, b = 0, aa = 0, bb = 0, ab = 0;
    for (size_t row = 0; row < places_.size(); ++row) {
      const double value = table[row * columns_], place = places_[row].*side;
      a += value, b += place, aa += value * value, bb += place * place, ab += value * place;
    }
    const auto count = static_cast<double>(places_.size());
    return (count * ab - a * b) / std::sqrt((count * aa - a * a) * (count * bb - b * b));
  };
  return correlation(&Place::x) > 0.7 || correlation(&Place::y) > 0.7;
}

void RawHead::choose_yolo(int64_t named_classes) {
  const int64_t classes = named_classes > 0 ? named_classes : kCocoClasses;
  if (columns_ == kYoloV5Anchors * (5 + classes) || has_own_anchors_) {
    family_ = Family::YoloV5;
  } else if (columns_ == 4 * kBins + classes) {
    family_ = Family::YoloV8;
  } else if (columns_ == 5 + classes || (named_classes == 0 && columns_ <= 4 * kBins &&
                                         columns_ > 5 && columns_ % kYoloV5Anchors != 0)) {
    family_ = Family::YoloX;
  } else {
    unsupported(
        "its head gives {} numbers for each cell. With C classes YOLOv5 has 3 (5 + C), YOLOv8 64 + "
        "C and YOLOX 5 + C, so {}",
        columns_,
        named_classes > 0 ? fmt::format("it is none of them for C = {}", named_classes)
                          : "give --classes to tell them apart");
  }
}

void RawHead::split_by_anchor() {
  if (columns_ % kYoloV5Anchors != 0 || columns_ <= 5 * kYoloV5Anchors)
    bad_input("--anchors is for YOLOv5 and SSD, but a cell of this head has {} numbers", columns_);
  per_place_ = kYoloV5Anchors;
  columns_ /= kYoloV5Anchors;
  if (!has_own_anchors_) anchors_.numbers.assign(std::begin(kYoloV5Sizes), std::end(kYoloV5Sizes));
  const int64_t levels = places_.back().level + 1;
  if (std::ssize(anchors_.numbers) != 2 * kYoloV5Anchors * levels) {
    bad_input("its {} grids need --anchors with {} numbers: widths and heights, three for each",
              levels, 2 * kYoloV5Anchors * levels);
  }
}

bool RawHead::learn(std::span<const Tensor> outputs, int64_t named_classes) {
  const std::vector<float> all = table(outputs);
  if (!has_grids_ && follows_places(all)) return false;
  if (!family_) choose_yolo(named_classes);
  if (family_ == Family::YoloV5) split_by_anchor();
  first_class_ = family_ == Family::YoloV8 ? 4 * kBins : 5;
  // An SSD's first score is the background's, unless the user names as many classes.
  if (family_ == Family::Ssd && (columns_ == 5 || named_classes == columns_ - 4)) first_class_ = 4;
  for (size_t i = 0; i < all.size(); ++i) {
    if (static_cast<int64_t>(i) % columns_ >= first_class_ && (all[i] < -0.02F || all[i] > 1.02F))
      has_logits_ = true;
  }
  return true;
}

Box RawHead::box(const Place& place, int64_t anchor, const float* row) const {
  const auto at = [&](float x, float y, float width, float height) {
    return Box::around(place.x + x * place.width, place.y + y * place.height, width * place.width,
                       height * place.height);
  };
  switch (family_.value()) {
    case Family::YoloV5: {
      const auto twice = [&](int i) { return 2 * (has_logits_ ? sigmoid(row[i]) : row[i]); };
      const float* size = &anchors_.numbers[2 * (kYoloV5Anchors * place.level + anchor)];
      const float stride = place.width * static_cast<float>(input_.width);
      return at(twice(0) - 0.5F, twice(1) - 0.5F, twice(2) * twice(2) * size[0] / stride,
                twice(3) * twice(3) * size[1] / stride);
    }
    case Family::YoloV8: {
      const float left = distance(row), top = distance(row + kBins);
      const float right = distance(row + 2 * kBins), bottom = distance(row + 3 * kBins);
      return at((1 + right - left) / 2, (1 + bottom - top) / 2, left + right, top + bottom);
    }
    case Family::YoloX:
      return at(row[0], row[1], std::exp(row[2]), std::exp(row[3]));
    case Family::Ssd:
      break;
  }
  const int x = anchors_.has_y_first ? 1 : 0, y = 1 - x;
  return at(row[x] / 10, row[y] / 10, std::exp(row[2 + x] / 5), std::exp(row[2 + y] / 5));
}

std::vector<Detection> RawHead::candidates(std::span<const Tensor> outputs) const {
  const std::vector<float> all = table(outputs);
  const auto chance = [&](float x) { return has_logits_ ? sigmoid(x) : x; };
  // TensorFlow trains an SSD with sigmoids, and the others with a softmax.
  const bool has_softmax =
      family_ == Family::Ssd && has_logits_ && !anchors_.has_y_first && first_class_ == 5;
  std::vector<Detection> found;
  for (int64_t i = 0; i < std::ssize(places_) * per_place_; ++i) {
    const float* row = &all[i * columns_];
    const float* best = std::max_element(row + first_class_, row + columns_);
    float score = chance(*best);
    if (family_ == Family::YoloV5 || family_ == Family::YoloX) score *= chance(row[4]);
    if (has_softmax) {
      float sum = 0;
      for (int64_t column = 4; column < columns_; ++column) sum += std::exp(row[column] - *best);
      score = 1 / sum;
    }
    found.push_back(
        {box(places_[i / per_place_], i % per_place_, row), best - row - first_class_, score});
  }
  return found;
}

std::string RawHead::describe() const {
  constexpr const char* kNames[] = {"YOLOv5", "YOLOv8", "YOLOX", "SSD"};
  const bool assumes_anchors =
      !has_own_anchors_ && (family_ == Family::YoloV5 || family_ == Family::Ssd);
  return fmt::format(
      "a raw {} head with {}{}", kNames[static_cast<int>(family_.value())],
      count_text(classes(), has_logits_ ? "class logit" : "class score"),
      assumes_anchors ? ", and its default anchors; if it has others, give --anchors" : "");
}

}  // namespace tg::metrics
