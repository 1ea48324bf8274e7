#pragma once

#include "language/runner.hpp"

// An NPU takes graphs of fixed shape that keep nothing from call to call. So a decoder becomes a
// prompt graph for T tokens and a decode graph for one, and the host keeps their common cache of C
// positions. With heads of size D, and H heads of keys, both graphs take
//
// - `embeddings` [T, width], which the host looks up;
// - `mask` [T, C + T], which is added to the scores of the cached tokens and then of the new ones;
// - for rotary positions, `cosines` and `sines` [T, 1, D]. A head x becomes x * cosines + y *
// sines,
//   where y has the two elements of each pair swapped;
// - for each layer N, `past_keys.N` [H, D, C] and `past_values.N` [H, C, D].
//
// They give `keys.N` [H, D, T] and `values.N` [H, T, D], in the types of the cache, and the decode
// graph first gives `logits` [1, vocabulary].
namespace tg::language {

/// The mask's value for a position that a token must not see. Float16 holds it.
inline constexpr float kHidden = -30000;

/// The part of a decoder that stays on the host: its embedding and its positions.
Decoder host_part(const Decoder& decoder);

/// The inputs before the cache, in float32, for `tokens` that follow `first` others. If there are
/// fewer than `count`, the last is repeated.
std::vector<Tensor> fixed_inputs(const Decoder& host, std::span<const Token> tokens, int64_t count,
                                 int64_t first, int64_t positions, int64_t head_size);

/// Runs such graphs, and keeps their cache.
class FixedRunner final : public Runner {
 public:
  using MakeExecutor = std::function<cpu::Executor()>;

  /// The prompt graph is loaded when it is first needed. If only one graph is given, it may take
  /// several tokens, and gives the logits of each. Graphs that do not fit are bad input.
  FixedRunner(Decoder host, int64_t positions, cpu::Executor decode, MakeExecutor prompt = {});

  std::span<const float> append(std::span<const Token> tokens) override;
  void score(std::span<const Token> tokens, FunctionRef<std::span<const float>> take) override;

 private:
  void check(const Graph& graph, bool has_logits) const;
  /// Takes as many of the tokens as the graph does off their front, and gives its first output.
  Tensor run(cpu::Executor& executor, std::span<const Token>& tokens);

  Decoder host_;
  size_t first_cached_;  ///< The index of the first input that belongs to the cache.
  cpu::Executor decode_;
  MakeExecutor make_prompt_;
  std::optional<cpu::Executor> prompt_;
  std::vector<Tensor> cache_;
  int64_t filled_ = 0;  ///< The positions of the cache that are not zeros.
  std::vector<float> logits_;
};

}  // namespace tg::language
