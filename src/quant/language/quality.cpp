#include "quant/language/quality.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "graph/ops/products.hpp"
#include "language/runner.hpp"
#include "language/sampler.hpp"

namespace tg::quant {
namespace {

using language::Decoder;
using language::Runner;
using language::Token;

/// The float model's logits after each of some tokens.
using Predictions = std::vector<std::vector<float>>;

Predictions predictions_of(Runner& runner, std::span<const Token> tokens) {
  Predictions all;
  runner.score(tokens, [&](std::span<const float> logits) {
    all.emplace_back(logits.begin(), logits.end());
  });
  return all;
}

/// Sums over the positions of a text.
class Agreement {
 public:
  /// `text` has the tokens that `wanted` follow, and one more.
  void add(const Predictions& wanted, Runner& runner, std::span<const Token> text) {
    size_t index = 0;
    runner.score(text.first(wanted.size()), [&](std::span<const float> logits) {
      add_position(wanted[index], logits, text[index + 1]);
      ++index;
    });
  }

  LanguageQuality means() const {
    const auto count = static_cast<double>(count_);
    return {count_, std::max(kl_ / count, 0.0), agreed_ / count, std::exp(surprise_ / count),
            std::exp(float_surprise_ / count)};
  }

 private:
  /// Also leaves the probabilities of these logits.
  double log_sum_exp(std::span<const float> logits, Token best) {
    probabilities_.resize(logits.size());
    language::probabilities_of(logits, 1, probabilities_);
    return logits[best] - std::log(double{probabilities_[best]});
  }

  void add_position(std::span<const float> wanted, std::span<const float> found, Token next) {
    const Token wanted_best = language::likeliest(wanted), found_best = language::likeliest(found);
    const double found_total = log_sum_exp(found, found_best);
    const double wanted_total = log_sum_exp(wanted, wanted_best);
    const auto shift = static_cast<float>(found_total - wanted_total);
    gaps_.resize(wanted.size());
    std::ranges::transform(wanted, found, gaps_.begin(),
                           [shift](float a, float b) { return a - b + shift; });
    kl_ += ops::dot<float>(probabilities_.data(), gaps_.data(), std::ssize(gaps_));
    agreed_ += wanted_best == found_best;
    if (next >= std::ssize(wanted)) bad_input("its tokeniser has more tokens than the model");
    surprise_ += found_total - found[next];
    float_surprise_ += wanted_total - wanted[next];
    ++count_;
  }

  int64_t count_ = 0;
  double kl_ = 0, agreed_ = 0, surprise_ = 0, float_surprise_ = 0;
  std::vector<float> probabilities_, gaps_;
};

/// The float decoder with these matrices of the quantised one.
Decoder with_quantised(Decoder mixed, const Decoder& quantised,
                       const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    for (const std::string& own : {name, name + ".balance"}) {
      if (quantised.has(own)) mixed.tensors[own] = quantised.at(own);
    }
  }
  return mixed;
}

using Parts = std::vector<std::pair<std::string, std::vector<std::string>>>;

/// A deep model's layers are taken several at a time, so that the work stays linear in its depth.
Parts layer_parts(const Decoder& decoder) {
  constexpr int64_t kMostParts = 32;
  const int64_t size = ceil_div(decoder.layers, kMostParts);
  Parts parts;
  for (int64_t layer = 0; layer < decoder.layers; ++layer) {
    const int64_t last = std::min(layer + size, decoder.layers) - 1;
    if (layer % size == 0)
      parts.push_back({last == layer ? fmt::format("layers.{}", layer)
                                     : fmt::format("layers.{}-{}", layer, last),
                       {}});
    for (const language::MatrixGroup& group : matrix_groups(decoder, layer))
      parts.back().second.insert(parts.back().second.end(), group.begin(), group.end());
  }
  return parts;
}

Parts kind_parts(const Decoder& decoder) {
  Parts parts{{"query, key and value", {}},
              {"attention output", {}},
              {"MLP up and gate", {}},
              {"MLP down", {}},
              {"embedding and head", {"embedding", "positions", "head"}}};
  for (int64_t layer = 0; layer < decoder.layers; ++layer) {
    for (size_t kind = 0; const language::MatrixGroup& group : matrix_groups(decoder, layer))
      std::ranges::copy(group, std::back_inserter(parts[kind++].second));
  }
  return parts;
}

}  // namespace

LanguageQuality judge_language(const language::Model& source, const language::Model& other,
                               std::span<const Token> text, const LanguageWork& work) {
  constexpr int64_t kContextTokens = 4 * Runner::kMostTokens;
  const int64_t context = std::min({kContextTokens, source.most_positions, other.most_positions});
  const std::unique_ptr<Runner> runners[] = {source.runner(context, work.pool),
                                             other.runner(context, work.pool)};
  Runner &wanted = *runners[0], &found = *runners[1];
  if (wanted.vocabulary() != found.vocabulary())
    bad_input("the quantised model has {} tokens, and the float one {}", found.vocabulary(),
              wanted.vocabulary());
  const int64_t total = std::min(std::ssize(text) - 1, kMostJudgedTokens);
  Agreement agreement;
  for (int64_t done = 0; done < total;) {
    if (wanted.length() == context) wanted.truncate(0), found.truncate(0);
    const int64_t count = std::min({Runner::kMostTokens, total - done, context - wanted.length()});
    agreement.add(predictions_of(wanted, text.subspan(done, count)), found, text.subspan(done));
    work.progress("Comparing with the float model", done += count, total);
  }
  return agreement.means();
}

void find_losses(const Decoder& source, const Decoder& quantised, std::span<const Token> text,
                 const LanguageWork& work, LanguageQuality& quality) {
  for (const auto& [name, tensor] : source.tensors) {
    if (!quantised.has(name) || quantised.at(name).type.shape != tensor.type.shape)
      bad_input("the quantised model was not made from it: their tensors {} differ", quote(name));
  }
  const int64_t count =
      std::min({2 * Runner::kMostTokens, std::ssize(text) - 1, source.most_positions});
  language::HostRunner whole(source, count, work.pool);
  const Predictions wanted = predictions_of(whole, text.first(count));
  for (const auto& [parts, losses] : {std::pair(kind_parts(source), &quality.kinds),
                                      std::pair(layer_parts(source), &quality.layers)}) {
    for (const auto& [part, names] : parts) {
      language::HostRunner runner(with_quantised(source, quantised, names), count, work.pool);
      Agreement agreement;
      agreement.add(wanted, runner, text);
      losses->push_back({part, agreement.means().kl, agreement.means().top1_agreement});
      work.progress("Quantising one part at a time", std::ssize(*losses), std::ssize(parts));
    }
  }
}

}  // namespace tg::quant
