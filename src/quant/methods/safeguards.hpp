#pragma once

#include <map>
#include <set>

#include "quant/calibrate/calibrate.hpp"
#include "quant/float_form.hpp"
#include "quant/recipe.hpp"

// Nodes that are known to fail in a coarse format, and get a finer one.
namespace tg::quant {

class Safeguards {
 public:
  /// `precision` is that of all other nodes.
  Safeguards(const Numbers& numbers, Precision precision)
      : numbers_(numbers), precision_(precision) {}

  /// The least precision for a node.
  Precision of(const Node& node) const;
  void raise(const Node& node, Precision precision);
  /// Int16 if the target has it, else float.
  Precision wider() const {
    return numbers_.offers(Precision::Int16) ? Precision::Int16 : Precision::Float32;
  }

  /// Keeps numbers that overflow the format, or that stand for infinity, in float32.
  void guard_extremes(const Graph& graph, const Statistics& statistics);
  /// Keeps in float32 what a stock runtime cannot compute in the integers that it would get.
  void keep_to_stock_kernels(const Graph& graph);
  /// Keeps the arithmetic of indices, coordinates and counts in float32.
  void guard_indices(const Graph& graph);
  /// Keeps wide angles in float32, up to their sines and cosines, as in a timestep's embedding.
  void guard_angles(const Graph& graph, const Statistics& statistics);
  /// Gives the normalisations wide sums: int16, or floats in ONNX's dialect. Their inputs are the
  /// streams of guard_streams(), as are those of the LayerNorms.
  void guard_normalisations(const Graph& graph, const Statistics& statistics, Dialect dialect);
  /// From now on, the nodes that give these values are float32 wherever they would be int16.
  void guard_tables(const Graph& graph, const std::vector<ValueId>& results);
  /// The precision of a node for which `wanted` is asked.
  Precision at_least(const Node& node, Precision wanted) const;
  /// A transformer may keep a few huge numbers in the stream that its LayerNorms read, which leaves
  /// the rest no 8-bit steps. Then only the inputs of its matrix products stay in 8 bits, or in
  /// the Integer dialect only those of its MatMuls. `streams` are the inputs of its LayerNorms.
  /// Gives whether that is so.
  bool guard_streams(const Graph& graph, const Statistics& statistics,
                     std::span<const ValueId> streams, Dialect dialect);
  bool has_float_sums() const { return has_float_sums_; }
  /// Where there are floats anyway, adds a float product with ones, beside which equalise() can
  /// give each channel a scale of its own: before a layer with float sums, and after a last layer
  /// that gives coordinates beside probabilities.
  void add_rescaling(Graph& graph, Statistics& statistics);
  /// Keeps the parts of a Concat or an output from crushing each other.
  void guard_joins(const Graph& graph, const Statistics& statistics);

  /// What was done and why, for the user.
  std::vector<std::string> notes;

 private:
  bool is_8_bit() const { return precision_ < Precision::Int16; }
  void raise(const Node& node, Precision precision, std::string_view reason);
  void raise_moves_after(const Graph& graph, const Uses& uses, ValueId id, Precision precision);
  std::vector<bool> ends_in_floats(const Graph& graph) const;

  Numbers numbers_;
  Precision precision_;
  bool has_float_sums_ = false;
  std::map<ValueId, Precision> least_;    ///< By a node's first output.
  std::set<ValueId> beyond_int16_;        ///< Nodes stand here by their first output.
  std::map<std::string_view, int> told_;  ///< Notes by reason.
};

/// A sentence, if the first layer's sums are so far from its bias that the samples were probably
/// not scaled as in training, or if they give an output no ordinary number at all.
std::optional<std::string> doubt_preprocessing(const Graph& graph, const Statistics& statistics);

}  // namespace tg::quant
