#pragma once

#include "language/model.hpp"

namespace tg::language {

/// Turns text into tokens and back, as Hugging Face's library does by a tokenizer.json. Its
/// functions may be called from many threads.
class Tokenizer {
 public:
  static constexpr int64_t kMostTextBytes = 16 << 20;

  /// A damaged description is bad input, and one with parts that we lack is Unsupported.
  explicit Tokenizer(std::string_view json);

  /// The spelling of a special token becomes that token. With `frames`, the text also gets the
  /// tokens that the model expects around it. Text that is not UTF-8 is bad input.
  std::vector<Token> encode(std::string_view text, bool frames = true) const;
  /// Changes a message so that the spellings of special tokens in it stay text, once encode()
  /// reads it without frames. A user could otherwise end their turn, and speak for the system.
  std::string escape(std::string_view text) const;
  /// What a token adds to a text, which may be part of a character. Special tokens add nothing,
  /// nor do those that only pad a model's vocabulary.
  std::string_view bytes_of(Token token) const;
  /// The text that these tokens are the whole of.
  std::string decode(std::span<const Token> tokens) const;

 private:
  class Parts;

  std::shared_ptr<const Parts> parts_;
};

}  // namespace tg::language
