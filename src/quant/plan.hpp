#pragma once

#include "base/sets.hpp"
#include "graph/graph.hpp"
#include "quant/scheme.hpp"

// Which nodes become integer, and in which encodings.
namespace tg::quant {

enum class Treatment : uint8_t {
  /// Already integer, or without an integer form.
  Keep,
  /// Weights and a bias, and an output with its own encoding.
  Weighted,
  /// Each operand and the output have their own encodings.
  Requantising,
  /// It picks or averages stored numbers, so operands and output share one encoding.
  Selecting,
  /// As Selecting, and it does no arithmetic at all.
  Moving,
  /// From one float type to another, which is nothing once both are int8.
  Alias,
  /// The model's own Convert from 8 bits to float.
  Dequantise,
  /// The model's own Convert from float to 8 bits.
  Quantise,
};

/// Float32 or float16.
bool is_quantisable(const TensorType& type);

/// Whether a node decides by exact values, or is not ours to change.
bool needs_exact_numbers(const Node& node);

/// Whether a node without weights can take and give `dtype` in place of floats.
bool has_form_in(const Graph& graph, const Node& node, DType dtype);

Treatment treatment_of(const Graph& graph, const Node& node);

bool shares_encoding(Treatment treatment);
/// Whether its operator is Moving or Selecting, whatever its types.
bool shares_encoding(const Node& node);

/// What the quantiser is told to make of a graph.
struct Choices {
  Scheme scheme;
  /// By node; if empty, all are int8.
  std::vector<Format> formats;
  /// Integer layers with weights, and MatMuls, read integers but give their sums as floats.
  bool has_float_sums = false;
  /// Weights that the model stores in 8 bits are rounded again, like any others.
  bool rounds_anew = false;

  Format format(size_t node) const { return formats.empty() ? Format{} : formats[node]; }
  /// Whether the node is to compute in this integer type.
  bool is_in(size_t node, DType dtype) const {
    const Precision precision = format(node).activations;
    return is_integer(precision) && dtype_of(precision) == dtype;
  }
};

/// The values that share an encoding in `dtype`: those that Selecting, Moving and Alias nodes of
/// that type join, both sides of a variable, and the steps of an unrolled layer.
Sets find_groups(const Graph& graph, const Choices& choices, DType dtype);

/// The int8 or uint8 encoding of the type's real numbers, with one scale or several.
Encoding as_bytes_of(const TensorType& type, DType dtype);

/// The encoding that the node's output must have in `dtype`, if that is fixed.
std::optional<Encoding> fixed_encoding(const Graph& graph, const Node& node, DType dtype,
                                       Scales scales);

/// By ValueId, the encoding in `dtype` of each float value; a group has one. Without any `ranges`,
/// there are only those that the model fixes.
std::vector<std::optional<Encoding>> choose_encodings(const Graph& graph, const Ranges& ranges,
                                                      const Choices& choices, DType dtype);

}  // namespace tg::quant
