#include "language/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.hpp"
#include "kernels/kernel_table.hpp"

namespace tg::language {

Token likeliest(std::span<const float> logits) {
  // Integers that keep the floats' order let the compiler use vectors.
  const auto rank = [](float logit) {
    const auto bits = std::bit_cast<int32_t>(logit);
    return bits ^ (bits >> 31 & INT32_MAX);
  };
  constexpr size_t kPiece = 256;
  int32_t best = INT32_MIN, worst = INT32_MAX;
  size_t start = 0;
  for (size_t first = 0; first < logits.size(); first += kPiece) {
    int32_t most = INT32_MIN;
    for (const float logit : logits.subspan(first, std::min(kPiece, logits.size() - first)))
      most = std::max(most, rank(logit)), worst = std::min(worst, rank(logit));
    if (most > best) best = most, start = first;
  }
  if (best >= rank(INFINITY) || worst <= rank(-INFINITY))
    fault("the model's scores are not finite, so its weights are damaged");
  return static_cast<Token>(std::ranges::find(logits.subspan(start), best, rank) - logits.begin());
}

void probabilities_of(std::span<const float> logits, float gain, std::span<float> probabilities) {
  kernels::active_kernels().floats.softmax({{reinterpret_cast<const uint8_t*>(logits.data())},
                                            {},
                                            reinterpret_cast<uint8_t*>(probabilities.data()),
                                            0,
                                            1,
                                            std::ssize(logits)},
                                           1, gain);
}

Sampler::Sampler(const Sampling& sampling) : sampling_(sampling), random_(sampling.seed) {
  constexpr double kHottest = 100;
  if (!(sampling.temperature >= 0 && sampling.temperature <= kHottest))
    bad_input("--temperature must be from 0 to {}, not {}", kHottest, sampling.temperature);
  if (sampling.top_k < 0) bad_input("--top-k cannot be {}", sampling.top_k);
  if (!(sampling.top_p > 0 && sampling.top_p <= 1))
    bad_input("--top-p must be above 0 and at most 1, not {}", sampling.top_p);
}

void Sampler::narrow_down() {
  const auto is_likelier = [&](Token a, Token b) {
    return std::pair(probabilities_[a], b) > std::pair(probabilities_[b], a);
  };
  if (sampling_.top_k > 0 && sampling_.top_k < std::ssize(candidates_)) {
    std::ranges::partial_sort(candidates_, candidates_.begin() + sampling_.top_k, is_likelier);
    candidates_.resize(sampling_.top_k);
  }
  if (sampling_.top_p == 1) return;
  double total = 0;
  for (const Token token : candidates_) total += probabilities_[token];
  // Tokens below this cannot be needed, even all together, so they need not be sorted.
  const double least = (1 - sampling_.top_p) * total / static_cast<double>(candidates_.size());
  std::erase_if(candidates_, [&](Token token) { return probabilities_[token] < least * 0.999; });
  std::ranges::sort(candidates_, is_likelier);
  size_t count = 0;
  for (double sum = 0; count < candidates_.size() && (count == 0 || sum < sampling_.top_p * total);
       ++count)
    sum += probabilities_[candidates_[count]];
  candidates_.resize(count);
}

Token Sampler::pick(std::span<const float> logits) {
  constexpr double kColdest = 1e-6;
  const Token best = likeliest(logits);
  if (sampling_.temperature < kColdest) return best;
  probabilities_.resize(logits.size());
  probabilities_of(logits, static_cast<float>(1 / sampling_.temperature), probabilities_);
  candidates_.resize(logits.size());
  std::iota(candidates_.begin(), candidates_.end(), 0);
  narrow_down();
  double rest = 0;
  for (const Token token : candidates_) rest += probabilities_[token];
  // The standard leaves its distributions' algorithms open, and a seed must give the same text.
  rest *= static_cast<double>(random_() >> 11) * 0x1p-53;
  for (const Token token : candidates_) {
    if ((rest -= probabilities_[token]) < 0) return token;
  }
  return best;
}

}  // namespace tg::language
