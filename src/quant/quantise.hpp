#pragma once

#include "quant/plan.hpp"

namespace tg::quant {

/// Whether the graph has float arithmetic that quantise() would make integer, and so needs samples.
bool has_float_compute(const Graph& graph);

/// Whether the graph has floats, but no quantised value.
bool is_float_model(const Graph& graph);

/// Whether any layer with weights computes in floats.
bool has_float_layers(const Graph& graph);

/// The ranges of a graph's values, for layers of 8 bits and for those of 16.
struct Calibration {
  Ranges narrow;
  Ranges wide;
};

/// An integer graph whose weights may still be tuned.
struct Draft {
  /// A layer whose weights were rounded here, by index into the nodes of each graph.
  struct Layer {
    size_t source;
    /// With float sums it is a float node, and the one before it dequantises its input.
    size_t integer;
  };

  Graph graph;
  std::vector<Layer> layers;
  /// By node of the source: the node that computes it, unless it needs none.
  std::vector<std::optional<size_t>> forms;

  /// The graph without the nodes that nothing needs.
  Graph finish() &&;
};

/// The graph with its float32 and float16 nodes in their formats; in integers, as the reference
/// kernels compute them. The ranges are those of this very graph. Inputs and outputs keep their
/// types: a Convert reads each float input and one writes each float output. Nodes that have no
/// such form stay float between Converts, and integer nodes stay as they are.
Draft draft(const Graph& graph, const Calibration& calibration, const Choices& choices);

/// Rounded weights as a constant for a layer. One that adds floats takes floats that remember them.
Value weights_value(std::string name, const Tensor& stored, bool adds_floats);

/// The finished draft() in int8, with a weight scale for each channel.
Graph quantise(const Graph& graph, const Ranges& ranges);

/// Whether the graph quantises its own floats as ONNX does: QDQ, or QOperator.
bool states_encodings(const Graph& graph);

/// quantise() without samples, for the nodes whose every tensor the model itself gives a scale.
/// They then round ties away from zero, where ONNX rounds ties to even.
Graph quantise_as_stated(const Graph& graph);

}  // namespace tg::quant
