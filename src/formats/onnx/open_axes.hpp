#pragma once

#include "formats/onnx/writer_graph.hpp"

namespace tg::onnx {

/// Writes one model for all shapes, from graphs of it at a few. Graphs have fixed shapes, so what
/// follows an open axis shows only as a difference between them. An integer that differs is written
/// as the extent of a tensor that differs in the same way. A constant that differs is cut from its
/// largest form. Any other difference is Unsupported.
class OpenAxes {
 public:
  /// The first graph is the one that is written, and has the largest constants.
  OpenAxes(GraphWriter& out, std::span<const Graph> graphs);

  /// These two functions are those of writer_graph.hpp. `names` has the values so far.
  std::string write_constant(ValueId id, const Names& names);
  Names write_node(size_t index, const Names& inputs, const Names& names);

  /// The names of an input's or an output's axes. A fixed axis has an empty one.
  Names axes_of(ValueId id) const;
  bool changes_shape(ValueId id) const;
  bool has_tables() const { return has_tables_; }

 private:
  /// One integer in each of the graphs.
  using Series = std::vector<int64_t>;

  Series series_of(ValueId id, int axis) const;
  std::optional<std::string> find(const Series& wanted, const Names& names);
  /// Gives an int64 vector. For a Reshape, `reshaped` is its input.
  std::string write_list(const std::vector<Series>& list, const Names& names,
                         std::optional<ValueId> reshaped = {});

  GraphWriter& out_;
  std::span<const Graph> graphs_;
  /// Each way in which an axis changes, with the first value and axis that change in that way.
  std::map<Series, std::pair<ValueId, int>> axes_;
  std::vector<Series> order_;              ///< The keys of `axes_`, in the order of the nodes.
  std::map<Series, std::string> written_;  ///< The vectors of one element that have been made.
  bool has_tables_ = false;
};

}  // namespace tg::onnx
