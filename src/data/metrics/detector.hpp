#pragma once

#include "data/metrics/raw_head.hpp"

namespace tg::metrics {

/// The area that two boxes share, over that of their union or, for a crowd, of the first.
double overlap(const labels::Box& box, const labels::Box& other, bool is_crowd = false);

/// Reads a detector's outputs, in the forms that docs/reference/samples.md lists.
class Detector {
 public:
  /// Nothing if the outputs' shapes fit no form.
  static std::optional<Detector> of(const Graph& graph, const labels::Anchors& anchors);

  /// Settles what the shapes leave open, such as corners or centres, from the float model's outputs
  /// for a sample. It must come before the functions below. `named_classes` is how many classes the
  /// user named, or 0. Outputs that are neither decoded nor a known head are unsupported.
  void learn(std::span<const Tensor> outputs, int64_t named_classes);

  /// Without the background. Nothing if the outputs hold class numbers.
  std::optional<int64_t> classes() const;

  /// The best first, at most 100, with overlaps suppressed unless the model does that.
  std::vector<Detection> detect(std::span<const Tensor> outputs) const;

  /// Whether the shapes leave little doubt that this is a detector.
  bool is_evident() const { return form_ != Form::Rows; }

  /// What learn() took the outputs to be.
  std::string describe() const;

 private:
  enum class Form : uint8_t {
    Lists,           ///< Final boxes, classes and scores, and perhaps their count.
    BoxesAndScores,  ///< A box for each candidate, and apart from it a score for each class.
    Rows,            ///< For each candidate a box, perhaps its objectness, and the scores.
    FinalRows,       ///< For each final box its corners, score and class.
  };

  /// An output as a table with a row for each candidate.
  class Matrix;

  static std::optional<Detector> of_decoded(const Graph& graph);
  std::vector<Detection> from_lists(std::span<const Tensor> outputs) const;
  std::vector<Detection> from_candidates(std::span<const Tensor> outputs) const;
  void learn_boxes(const Matrix& boxes);
  labels::Box in_shares(labels::Box box, bool is_in_pixels) const;

  Form form_ = Form::Rows;
  /// After learn(), it is set only if it is what decodes the outputs.
  std::optional<RawHead> raw_;
  bool has_anchors_ = false;
  std::optional<ImageSize> input_;
  // Indices of outputs.
  size_t boxes_ = 0;
  size_t scores_ = 0;
  size_t labels_ = 0;
  std::optional<size_t> count_;
  /// Candidates are along the last axis.
  bool is_transposed_ = false;
  bool has_corners_ = true;
  bool is_in_pixels_ = false;
  bool has_objectness_ = false;
  /// The columns of the scores' output that are classes.
  int64_t first_class_ = 0;
  int64_t columns_ = 0;
};

}  // namespace tg::metrics
