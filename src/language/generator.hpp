#pragma once

#include "language/runner.hpp"
#include "language/sampler.hpp"
#include "language/text/tokenizer.hpp"
#include "tensorglass/language.hpp"

namespace tg::language {

using tensorglass::Generation;

/// When a text ends, besides at one of the model's stop tokens and at the end of the context.
struct Stopping {
  int64_t most_tokens = 0;
  std::vector<std::string> texts;
};

/// Continues one text after another, a token at a time. What a prompt has in common with the text
/// before it is not computed again.
class Generator {
 public:
  /// `tokenizer` and `runner` must outlive the generator, and nothing else may use the runner
  /// without calling forget().
  Generator(const Tokenizer& tokenizer, std::vector<Token> stop_tokens, Runner& runner)
      : tokenizer_(tokenizer), stop_tokens_(std::move(stop_tokens)), runner_(runner) {}

  /// Reads the prompt. One that is empty, or that leaves no room in the context, is bad input.
  void start(const std::vector<Token>& prompt, const Sampling& sampling, Stopping stopping);
  /// Computes a token, and gives the text that has become final with it. That is valid UTF-8, and
  /// may be empty. It gives nothing once the text has ended.
  std::optional<std::string> next();
  const Generation& generation() const { return generation_; }

  /// Ends the text, and empties the cache.
  void forget();

 private:
  /// Appends to the cache. If that ends early, the cache keeps what it had.
  std::span<const float> compute(std::span<const Token> tokens);
  std::string release_text();

  const Tokenizer& tokenizer_;
  std::vector<Token> stop_tokens_;
  Runner& runner_;
  std::vector<Token> cached_;
  std::optional<Sampler> sampler_;  ///< There is one while a text goes on.
  Stopping stopping_;
  std::span<const float> logits_;
  std::string held_;  ///< New bytes that may be the start of a character or of a stop text.
  double decoding_seconds_ = 0;
  Generation generation_;
};

}  // namespace tg::language
