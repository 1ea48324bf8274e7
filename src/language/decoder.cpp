#include "language/decoder.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/text.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/blocks.hpp"
#include "graph/ops/cached_attention.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/layer_norm.hpp"
#include "graph/ops/normalise.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/slice.hpp"
#include "graph/ops/unary.hpp"

namespace tg::language {
namespace {

using namespace ops;
using enum Binary::Kind;

const Tensor& hadamard_matrix() {
  static const Tensor kMatrix = [] {
    Tensor matrix = Tensor::zeros(
        TensorType::in_blocks({BlockFormat::Element::Float32}, kStepColumns, kStepColumns));
    // A panel of floats is its matrix transposed, and this one is symmetric.
    for (int64_t i = 0; float& number : matrix.as<float>())
      number = hadamard(i / kStepColumns, i % kStepColumns), ++i;
    return matrix;
  }();
  return kMatrix;
}

class DecoderBuilder {
 public:
  DecoderBuilder(const Decoder& decoder, const Span& span) : decoder_(decoder), span_(span) {}

  Graph build() && {
    const int64_t first = span_.layer.value_or(0);
    const int64_t end = span_.result == Span::Result::Embeddings ? 0
                        : span_.layer                            ? first + 1
                                                                 : decoder_.layers + 1;
    ValueId x = first == 0
                    ? graph_.add_input("tokens", {DType::I32, {span_.batch, span_.tokens}})
                    : graph_.add_input("state",
                                       {DType::F32, {span_.batch, span_.tokens, decoder_.width()}});
    add_positions();
    if (first == 0) x = embed(x);
    for (layer_ = first; layer_ < std::min(end, decoder_.layers); ++layer_) {
      x = binary(Add, x, attend(norm(x, own("attention_norm"))), own("attention_sum"));
      x = binary(Add, x, perceive(norm(x, own("mlp_norm"))), own("mlp_sum"));
    }
    if (end > decoder_.layers) x = predict(x);
    graph_.outputs = {x};
    if (span_.result == Span::Result::Activations)
      graph_.outputs.insert(graph_.outputs.end(), group_inputs_.begin(), group_inputs_.end());
    verify(graph_);
    return std::move(graph_);
  }

 private:
  std::string own(std::string_view name) const { return in_layer(layer_, name); }
  Shape shape(ValueId x) const { return graph_.type(x).shape; }

  ValueId constant(const std::string& name) { return graph_.add_constant(name, decoder_.at(name)); }

  ValueId add(const Op& op, std::vector<ValueId> operands, const std::string& name) {
    return in_context([&] { return quote(name); },
                      [&] { return graph_.add_node(op.clone(), std::move(operands), name); });
  }

  ValueId add_typed(const Op& op, std::vector<ValueId> operands, const std::string& name,
                    TensorType type) {
    const ValueId result = graph_.add_value(name, std::move(type));
    graph_.nodes.push_back({op.clone(), std::move(operands), {result}, {name}});
    return result;
  }

  ValueId binary(Binary::Kind kind, ValueId a, ValueId b, const std::string& name) {
    Binary op;
    op.kind = kind;
    return add(op, {a, b}, name);
  }

  /// Combines x with a vector that is as long as its last axis.
  ValueId with_vector(Binary::Kind kind, ValueId x, const std::string& name) {
    const TensorType& vector = decoder_.at(name).type;
    if (vector.shape != Shape{shape(x).back()})
      bad_input("{} is {}, and must have {} elements", quote(name), describe(vector),
                shape(x).back());
    return binary(kind, x, constant(name), name);
  }

  ValueId unary(Unary::Kind kind, ValueId x, const std::string& name) {
    Unary op;
    op.kind = kind;
    return add(op, {x}, name);
  }

  ValueId reshape(ValueId x, Shape to, const std::string& name) {
    Reshape op;
    op.shape = std::move(to);
    return add(op, {x}, name);
  }

  void add_positions() {
    first_position_ = graph_.add_input("position", {DType::I32, {1}});
    Shape counts(span_.tokens);
    std::iota(counts.begin(), counts.end(), 0);
    const ValueId steps =
        graph_.add_constant("steps", Tensor::from_ints({DType::I32, {span_.tokens}}, counts));
    positions_ = binary(Add, steps, first_position_, "positions");
    if (!decoder_.has("frequencies")) return;
    const ValueId times = add_typed(Cast(), {reshape(positions_, {span_.tokens, 1}, "positions")},
                                    "positions", {DType::F32, {span_.tokens, 1}});
    const ValueId angles = binary(Mul, times, constant("frequencies"), "angles");
    rotation_ = {unary(Unary::Kind::Cos, angles, "cosines"),
                 unary(Unary::Kind::Sin, angles, "sines")};
  }

  ValueId mixed(ValueId x, const std::string& name) {
    const ValueId steps =
        reshape(x, {graph_.type(x).elements() / kStepColumns, kStepColumns}, name);
    const ValueId matrix = graph_.add_constant("hadamard", hadamard_matrix());
    return reshape(add(BlockProduct(), {steps, matrix}, name), shape(x), name);
  }

  ValueId embed(ValueId tokens) {
    ValueId x = add(BlockGather(), {tokens, constant("embedding")}, "embedding");
    if (decoder_.has("embedding.balance"))
      x = with_vector(Mul, mixed(x, "embedding"), "embedding.balance");
    if (decoder_.has("frequencies")) return x;
    return binary(Add, x, add(BlockGather(), {positions_, constant("positions")}, "positions"),
                  "positions");
  }

  ValueId norm(ValueId x, const std::string& name) {
    if (decoder_.has(name + ".bias")) {
      LayerNorm op;
      op.epsilon = decoder_.epsilon;
      return add(op, {x, constant(name), constant(name + ".bias")}, name);
    }
    Normalise op;
    op.axes = {graph_.type(x).rank() - 1};
    op.epsilon = decoder_.epsilon;
    return with_vector(Mul, add(op, {x}, name), name);
  }

  /// The input of the MatrixGroup whose first matrix has this name.
  ValueId group_input(ValueId x, const std::string& name) {
    group_inputs_.push_back(x);
    return decoder_.has(name + ".balance") ? mixed(with_vector(Mul, x, name + ".balance"), name)
                                           : x;
  }

  ValueId project(ValueId x, const std::string& name) {
    BlockProduct op;
    op.rounds_input = true;
    std::vector<ValueId> operands{x, constant(name)};
    if (decoder_.has(name + ".bias")) operands.push_back(constant(name + ".bias"));
    return add(op, operands, name);
  }

  ValueId with_head_norm(ValueId x, int64_t head_size, const std::string& name) {
    if (!decoder_.has(name)) return x;
    const ValueId heads = reshape(x, {graph_.type(x).elements() / head_size, head_size}, name);
    return reshape(norm(heads, name), shape(x), name);
  }

  ValueId attend(ValueId x) {
    x = group_input(x, own("query"));
    ValueId queries = project(x, own("query"));
    expect_range("count of heads", decoder_.heads, 1, shape(queries).back());
    const int64_t size = shape(queries).back() / decoder_.heads;
    queries = with_head_norm(queries, size, own("query_norm"));
    const ValueId keys = with_head_norm(project(x, own("key")), size, own("key_norm"));
    const ValueId values = project(x, own("value"));
    Scratch state;
    state.is_state = true;
    // Float16 halves what decoding reads, and its error vanishes beside that of integer weights.
    const DType dtype = decoder_.is_quantised() ? DType::F16 : DType::F32;
    const ValueId cache =
        add_typed(state, {}, own("cache"),
                  CachedAttention::cache_type(dtype, span_.batch, shape(keys).back() / size,
                                              span_.positions, size));
    std::vector<ValueId> operands{queries, keys, values, first_position_, cache};
    operands.insert(operands.end(), rotation_.begin(), rotation_.end());
    CachedAttention op;
    op.heads = decoder_.heads;
    op.scale = 1 / std::sqrt(static_cast<float>(size));
    return project(group_input(add(op, operands, own("attention")), own("output")), own("output"));
  }

  ValueId perceive(ValueId x) {
    x = group_input(x, own("up"));
    const bool is_gated = decoder_.has(own("gate"));
    const ValueId up = project(x, own("up"));
    ValueId inner =
        unary(decoder_.function(), is_gated ? project(x, own("gate")) : up, own("activation"));
    if (is_gated) inner = binary(Mul, inner, up, own("activation"));
    return project(group_input(inner, own("down")), own("down"));
  }

  ValueId predict(ValueId x) {
    if (span_.result == Span::Result::LastLogits) {
      Slice last;
      last.start = {0, span_.tokens - 1, 0};
      last.size = {span_.batch, 1, shape(x).back()};
      last.step = {1, 1, 1};
      x = add(last, {x}, "norm");
    }
    x = group_input(norm(x, "norm"), decoder_.head_name());
    return span_.result == Span::Result::Activations ? x : project(x, decoder_.head_name());
  }

  const Decoder& decoder_;
  const Span& span_;
  Graph graph_;
  int64_t layer_ = 0;
  ValueId first_position_ = 0, positions_ = 0;
  std::vector<ValueId> rotation_;  ///< The cosines and the sines, if positions are rotary.
  std::vector<ValueId> group_inputs_;
};

}  // namespace

const Tensor& Decoder::at(const std::string& name) const {
  const auto found = tensors.find(name);
  if (found == tensors.end()) bad_input("it lacks the tensor {}", quote(name));
  return found->second;
}

int64_t Decoder::head_size() const { return at(in_layer(0, "query")).type.shape.at(0) / heads; }

Unary::Kind Decoder::function() const {
  constexpr Unary::Kind kByActivation[] = {Unary::Kind::Silu, Unary::Kind::Gelu,
                                           Unary::Kind::GeluTanh};
  return kByActivation[static_cast<int>(activation)];
}

bool Decoder::is_quantised() const {
  return std::ranges::any_of(tensors, [](const auto& entry) {
    return entry.second.type.blocks && entry.second.type.blocks->is_integer();
  });
}

std::string in_layer(int64_t layer, std::string_view name) {
  return fmt::format("layers.{}.{}", layer, name);
}

std::vector<MatrixGroup> matrix_groups(const Decoder& decoder, int64_t layer) {
  if (layer == decoder.layers) return {{decoder.head_name()}};
  std::vector<MatrixGroup> groups{{"query", "key", "value"}, {"output"}, {"up", "gate"}, {"down"}};
  for (MatrixGroup& group : groups) {
    for (std::string& name : group) name = in_layer(layer, name);
    std::erase_if(group, [&](const std::string& name) { return !decoder.has(name); });
  }
  return groups;
}

float hadamard(int64_t row, int64_t column) {
  const float size = 1 / std::sqrt(static_cast<float>(kStepColumns));
  return std::popcount(static_cast<uint64_t>(row & column)) % 2 == 0 ? size : -size;
}

Graph graph_of(const Decoder& decoder, const Span& span) {
  return DecoderBuilder(decoder, span).build();
}

}  // namespace tg::language
