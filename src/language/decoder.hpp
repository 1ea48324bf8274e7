#pragma once

#include <map>

#include "graph/graph.hpp"
#include "graph/ops/unary.hpp"

namespace tg::language {

inline constexpr int64_t kMaxLayers = 1024;
inline constexpr int64_t kMaxPositions = 1 << 24;

/// A decoder-only transformer with its norms before each sublayer, as Llama and GPT-2 are. Which
/// tensors it has decides the rest of its form. Matrices are [outputs, inputs] in blocks, and
/// vectors are float32.
///
/// - `embedding`, and `positions` unless the model has rotary `frequencies`.
/// - For each layer N, under `layers.N.`: `attention_norm`, `query`, `key`, `value`, `output`,
///   `mlp_norm`, `up`, `down`, and optionally `gate`, `query_norm` and `key_norm`.
/// - `norm`, and `head` unless the embedding serves as that.
///
/// Any norm or matrix may have a `.bias`. A norm with one is a LayerNorm, and without it an
/// RMSNorm. A MatrixGroup may have a `.balance` under the name of its first matrix. Its input is
/// then multiplied by that and by hadamard(), which its weights make up for.
struct Decoder {
  enum class Activation : uint8_t { Silu, Gelu, GeluTanh };

  int64_t layers = 0;
  int64_t heads = 0;
  int64_t most_positions = 0;
  float epsilon = 0;
  Activation activation = Activation::Silu;
  std::map<std::string, Tensor> tensors;

  bool has(const std::string& name) const { return tensors.contains(name); }
  /// A missing tensor is bad input.
  const Tensor& at(const std::string& name) const;
  std::string head_name() const { return has("head") ? "head" : "embedding"; }
  int64_t vocabulary() const { return at(head_name()).type.shape.at(0); }
  int64_t width() const { return at("embedding").type.shape.at(1); }
  int64_t head_size() const;
  ops::Unary::Kind function() const;  ///< The activation.
  bool is_quantised() const;
};

/// The names of Decoder::Activation.
inline constexpr const char* kActivations[] = {"silu", "gelu", "gelu_tanh"};

/// Gives a name such as "layers.3.query".
std::string in_layer(int64_t layer, std::string_view name);

/// The names of matrices that take the same input.
using MatrixGroup = std::vector<std::string>;

/// The groups of a layer in their order. The layer after the last has only the head.
std::vector<MatrixGroup> matrix_groups(const Decoder& decoder, int64_t layer);

/// An element of the orthonormal Hadamard matrix that mixes each step of 32 inputs. It is its own
/// inverse.
float hadamard(int64_t row, int64_t column);

/// Which of a decoder's graphs is wanted.
struct Span {
  enum class Result : uint8_t {
    LastLogits,  ///< The graph gives [batch, 1, vocabulary].
    AllLogits,   ///< The graph gives [batch, tokens, vocabulary].
    /// The graph gives the state after its last layer, and then the input of each MatrixGroup.
    Activations,
    Embeddings,  ///< The graph gives the state before the first layer.
  };

  int64_t tokens = 1;
  int64_t positions = 0;  ///< The room in the key-value cache.
  Result result = Result::LastLogits;
  int64_t batch = 1;
  /// If it is set, the graph has only this layer. Unless that is the first, the graph takes the
  /// state of the layer before in place of tokens.
  std::optional<int64_t> layer;
};

/// A graph that takes int32 tokens [batch, tokens] and the position of the first, as int32 [1].
/// Each layer's key-value cache is state. A decoder whose tensors do not fit is bad input.
Graph graph_of(const Decoder& decoder, const Span& span);

}  // namespace tg::language
