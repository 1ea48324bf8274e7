#pragma once

#include <random>

#include "language/model.hpp"

namespace tg::language {

struct Sampling {
  double temperature = 0;  ///< At 0, the likeliest token is taken.
  int64_t top_k = 0;       ///< 0 leaves all tokens in.
  double top_p = 1;
  uint64_t seed = 0;
};

/// The first token with the largest logit. Logits that are not all finite are a Fault.
Token likeliest(std::span<const float> logits);

/// Writes softmax(logits * gain), for a positive gain.
void probabilities_of(std::span<const float> logits, float gain, std::span<float> probabilities);

/// Picks tokens. The temperature applies first, then top-k, and then top-p among those k.
class Sampler {
 public:
  /// Refuses, as bad input, numbers that are out of range.
  explicit Sampler(const Sampling& sampling);

  Token pick(std::span<const float> logits);

 private:
  /// Leaves the tokens that may be picked in `candidates_`.
  void narrow_down();

  Sampling sampling_;
  std::mt19937_64 random_;
  std::vector<float> probabilities_;
  std::vector<Token> candidates_;
};

}  // namespace tg::language
