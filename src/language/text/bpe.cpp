#include "language/text/bpe.hpp"

#include <queue>

#include "language/text/unicode.hpp"

namespace tg::language {
namespace {

uint64_t pair_key(Token left, Token right) {
  return uint64_t{static_cast<uint32_t>(left)} << 32 | static_cast<uint32_t>(right);
}

}  // namespace

std::string byte_token(uint8_t byte) { return fmt::format("<0x{:02X}>", byte); }

Bpe::Bpe(const Json& model)
    : fuses_unknown_(field_or(model, "fuse_unk", false)),
      falls_back_to_bytes_(field_or(model, "byte_fallback", false)),
      takes_whole_words_(field_or(model, "ignore_merges", false)) {
  // Early files do not name their model.
  const auto type =
      field_or<std::string>(model, "type", model.contains("merges") ? "BPE" : "Unigram");
  if (type != "BPE") unsupported("its model is {}, and only BPE is supported", quote(type));
  for (const char* name : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!field_or<std::string>(model, name, "").empty())
      unsupported("its {} is not supported", name);
  }
  if (field_or(model, "dropout", 0.0) != 0) unsupported("its dropout is not supported");
  vocabulary_.reserve(model.at("vocab").size());
  for (const auto& [text, id] : model.at("vocab").get_ref<const Json::object_t&>())
    vocabulary_[text] = static_cast<Token>(integer_of(id, "token", 0, kMaxVocabulary - 1));
  merges_.reserve(model.at("merges").size());
  for (const Json& pair : model.at("merges")) add_merge(pair);
  if (const Json& unknown = field_of(model, "unk_token"); !unknown.is_null())
    unknown_ = find(unknown);
}

std::optional<Token> Bpe::find(const std::string& text) const {
  const auto found = vocabulary_.find(text);
  return found == vocabulary_.end() ? std::nullopt : std::optional(found->second);
}

void Bpe::add_merge(const Json& pair) {
  std::string left = pair.is_string() ? pair : pair.at(0);
  const size_t space = pair.is_string() ? left.find(' ') : std::string::npos;
  const std::string right =
      space == std::string::npos ? pair.at(1).get<std::string>() : left.substr(space + 1);
  left = left.substr(0, space);
  const std::optional<Token> first = find(left), second = find(right), result = find(left + right);
  if (!first || !second || !result)
    bad_input("it merges {} and {}, which its vocabulary does not allow", quote(left),
              quote(right));
  merges_[pair_key(*first, *second)] = {merge_count_++, *result};
}

std::vector<Token> Bpe::characters_of(std::string_view word) const {
  std::vector<Token> tokens;
  // An unknown token waits for the next known character, in case more follow.
  bool owes_unknown = false;
  const auto settle = [&] {
    if (std::exchange(owes_unknown, false)) tokens.push_back(*unknown_);
  };
  while (!word.empty()) {
    const std::string character(word.substr(0, character_size(word)));
    word.remove_prefix(character.size());
    const auto has_byte = [&](char byte) { return find(byte_token(byte)).has_value(); };
    if (const std::optional<Token> token = find(character)) {
      settle();
      tokens.push_back(*token);
    } else if (falls_back_to_bytes_ && std::ranges::all_of(character, has_byte)) {
      for (const char byte : character) tokens.push_back(*find(byte_token(byte)));
    } else if (unknown_) {
      if (!fuses_unknown_) settle();
      owes_unknown = true;
    }
  }
  settle();
  return tokens;
}

void Bpe::encode(const std::string& word, std::vector<Token>& tokens) const {
  if (const std::optional<Token> whole = takes_whole_words_ ? find(word) : std::nullopt)
    return tokens.push_back(*whole);
  constexpr Token kMerged = -1;
  std::vector<Token> symbols = characters_of(word);
  const auto count = static_cast<int32_t>(symbols.size());
  std::vector<int32_t> before(count), after(count);
  const auto merge_at = [&](int32_t at) -> const Merge* {
    if (at < 0 || after[at] == count) return nullptr;
    const auto found = merges_.find(pair_key(symbols[at], symbols[after[at]]));
    return found == merges_.end() ? nullptr : &found->second;
  };
  // The merge of the lowest rank comes first, and of those the leftmost.
  using Candidate = std::pair<int32_t, int32_t>;
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> waiting;
  const auto consider = [&](int32_t at) {
    if (const Merge* merge = merge_at(at)) waiting.emplace(merge->rank, at);
  };
  for (int32_t at = 0; at < count; ++at) before[at] = at - 1, after[at] = at + 1, consider(at);
  while (!waiting.empty()) {
    const auto [rank, at] = waiting.top();
    waiting.pop();
    const Merge* merge = merge_at(at);
    if (!merge || merge->rank != rank) continue;
    symbols[at] = merge->result;
    symbols[after[at]] = kMerged;
    after[at] = after[after[at]];
    if (after[at] < count) before[after[at]] = at;
    consider(before[at]);
    consider(at);
  }
  std::ranges::remove_copy(symbols, std::back_inserter(tokens), kMerged);
}

}  // namespace tg::language
