#pragma once

#include "data/labels/anchors.hpp"
#include "data/labels/boxes.hpp"

namespace tg::metrics {

struct Detection {
  labels::Box box;
  int64_t label = 0;
  float score = 0;
};

/// Decodes the head of a detector that was exported without its decoder.
class RawHead {
 public:
  /// Nothing if the shapes are not those of a head for an image of this size.
  static std::optional<RawHead> of(std::span<const TensorType> outputs, ImageSize input,
                                   const labels::Anchors& anchors);

  /// Whether the shapes rule out decoded boxes.
  bool has_grids() const { return has_grids_; }

  /// Settles the family from the float model's outputs for a sample. It is false if they are
  /// decoded after all, and else must come before the functions below.
  bool learn(std::span<const Tensor> outputs, int64_t named_classes);

  int64_t classes() const { return columns_ - first_class_; }
  /// Each place's box, in shares of the input, with its best class.
  std::vector<Detection> candidates(std::span<const Tensor> outputs) const;
  std::string describe() const;

 private:
  enum class Family : uint8_t { YoloV5, YoloV8, YoloX, Ssd };

  /// Where a box is predicted from, in shares of the input. For a YOLO it is a cell of a grid.
  struct Place {
    float x, y, width, height;
    int64_t level = 0;
  };

  /// A block of the table that has a row for each place, as it lies in an output.
  struct Block {
    size_t output;
    int64_t first_row, rows, first_column, columns;
    int64_t row_step, column_step;
    int64_t start = 0;
  };

  bool take_grids(std::span<const TensorType> outputs);
  bool take_joined_grids(const TensorType& output);
  bool take_bins_and_scores(std::span<const TensorType> outputs);
  bool take_offsets_and_scores(std::span<const TensorType> outputs);
  void add_cells(int64_t stride, int64_t level);
  void add_ssd_anchors();
  void choose_yolo(int64_t named_classes);
  void split_by_anchor();
  std::vector<float> table(std::span<const Tensor> outputs) const;
  bool follows_places(const std::vector<float>& table) const;
  labels::Box box(const Place& place, int64_t anchor, const float* row) const;

  ImageSize input_;
  labels::Anchors anchors_;
  bool has_own_anchors_ = false;
  std::optional<Family> family_;
  bool has_grids_ = false;
  std::vector<Place> places_;
  std::vector<Block> blocks_;
  /// A row of the table holds `per_place_` candidates of `columns_` numbers.
  int64_t per_place_ = 1;
  int64_t columns_ = 0;
  int64_t first_class_ = 0;
  bool has_logits_ = false;
};

}  // namespace tg::metrics
