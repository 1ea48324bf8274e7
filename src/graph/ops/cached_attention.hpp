#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Causal attention with grouped heads, over a key-value cache that it extends in place. It takes
///
/// - queries [B, T, heads * D], and keys and values [B, T, kv_heads * D], in float32;
/// - the position of the first of the T tokens, as one int32;
/// - the cache, which is state of cache_type();
/// - for rotary positions, cosines and sines [T, R]. They turn elements i and i + R of each query
///   and key, or elements 2i and 2i + 1 if the pairs are interleaved.
///
/// The result has the queries' shape. Only the cached positions up to the last token are read, so
/// the time follows the length of the text, which is known only at run time.
struct CachedAttention final : OpBase<CachedAttention> {
  static constexpr std::string_view kName = "CachedAttention";
  enum Operand : uint8_t { kQueries, kKeys, kValues, kPosition, kCache, kCosines, kSines };

  int64_t heads = 1;
  float scale = 1;
  bool has_interleaved_pairs = false;

  /// The cache is float32 or float16 [B, kv_heads, 2, positions, D], with both of the last extents
  /// rounded up to 32. Values lie as that shape says. Keys lie in panels of 32 positions, which is
  /// as [positions / 32, D, 32].
  static TensorType cache_type(DType dtype, int64_t batch, int64_t kv_heads, int64_t positions,
                               int64_t head_size);

  /// Refuses, as bad input, tokens that would not lie within a cache of that many positions.
  static int64_t checked_position(const uint8_t* position, int64_t tokens, int64_t positions);
  /// Turns the pairs of one head.
  void rotate(float* head, const uint8_t* cosines, const uint8_t* sines, int64_t pairs) const;

  void fields(FieldVisitor& visitor) override;
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
