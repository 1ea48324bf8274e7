#pragma once

#include <unordered_map>

#include "language/json.hpp"
#include "language/model.hpp"

namespace tg::language {

inline constexpr int64_t kMaxVocabulary = 1 << 21;

/// How a vocabulary spells a byte that it has no character for, as in "<0x0A>".
std::string byte_token(uint8_t byte);

/// Byte-pair encoding, as the `model` of a tokenizer.json describes it.
class Bpe {
 public:
  explicit Bpe(const Json& model);

  const std::unordered_map<std::string, Token>& vocabulary() const { return vocabulary_; }
  /// Appends the tokens of one word, in O(n log n).
  void encode(const std::string& word, std::vector<Token>& tokens) const;

 private:
  struct Merge {
    int32_t rank;
    Token result;
  };

  std::optional<Token> find(const std::string& text) const;
  void add_merge(const Json& pair);
  std::vector<Token> characters_of(std::string_view word) const;

  std::unordered_map<std::string, Token> vocabulary_;
  std::unordered_map<uint64_t, Merge> merges_;
  int32_t merge_count_ = 0;
  std::optional<Token> unknown_;
  bool fuses_unknown_, falls_back_to_bytes_, takes_whole_words_;
};

}  // namespace tg::language
