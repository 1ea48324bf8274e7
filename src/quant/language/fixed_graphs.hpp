#pragma once

#include "quant/calibrate/range.hpp"
#include "quant/language/weights.hpp"

namespace tg::quant {

/// Which graph of language/fixed_runner.hpp is wanted, or which part of one.
struct FixedSpan {
  int64_t tokens = 1;
  int64_t positions = 0;
  bool gives_logits = true;
  std::optional<int64_t> layers;  ///< If it is set, the graph has only so many layers.
  bool gives_stream = false;      ///< The graph gives its last layer's result in place of logits.
};

/// The graphs of fixed shape for a decoder that has one scale for each row of its matrices. They
/// have the same weights and scales, whatever their shapes.
class FixedGraphs {
 public:
  enum class Form : uint8_t {
    Int16,
    Int16BetweenFloats,  ///< The inputs and outputs are float32, as a vendor's file has them.
    Floats,              ///< Only the weights are integers.
  };

  /// Integers get the ranges that the first few `windows` of tokens give.
  FixedGraphs(language::Decoder decoder, Form form, std::span<const Tensor> windows,
              const LanguageWork& work);

  Graph graph(const FixedSpan& span) const;

 private:
  class Builder;

  /// Many models give a text's first token massive activations, which would leave the other tokens
  /// few of int16's levels. A norm ignores a token's scale, so from `first_layer` on, that token's
  /// residual stream is kept multiplied by `gain`.
  struct Damping {
    int64_t first_layer;
    float gain;
  };

  /// Runs the graph in floats, and shows `take` each value with its name.
  void observe(std::span<const Tensor> windows, const LanguageWork& work,
               const std::function<void(const std::string&, const Tensor&)>& take) const;
  std::optional<Damping> find_damping(std::span<const Tensor> windows,
                                      const LanguageWork& work) const;

  language::Decoder decoder_;
  Form form_;
  std::optional<Damping> damping_;
  std::map<std::string, float> peaks_;     ///< The largest magnitude of each value, by its name.
  std::map<std::string, Value> matrices_;  ///< The weights as a FullyConnected takes them.
};

}  // namespace tg::quant
