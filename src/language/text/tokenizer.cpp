#include "language/text/tokenizer.hpp"

#include <ranges>
#include "base/function_ref.hpp"
#include "language/text/bpe.hpp"
#include "language/text/pattern.hpp"
#include "language/text/stages.hpp"
#include "language/text/unicode.hpp"

namespace tg::language {
namespace {

/// A noncharacter, which Unicode sets aside for a program's own use.
constexpr std::string_view kBreak = "\uFDD0";

/// The tokens that are found in a text before it is cut into words.
class AddedTokens {
 public:
  struct Entry {
    Token token;
    bool strips_left, strips_right, is_special;
  };

  void add(const std::string& text, const Entry& entry) {
    constexpr size_t kLongest = 1024;
    if (text.size() > kLongest) bad_input("an added token has over {} bytes", kLongest);
    if (text.empty()) return;
    size_t node = 0;
    for (const uint8_t byte : as_bytes(text))
      node = edges_.try_emplace(node << 8 | byte, edges_.size() + 1).first->second;
    ends_[node] = entry;
  }

  /// Goes through `text` in order. Of the tokens that start leftmost, the longest wins.
  void split(std::string_view text, FunctionRef<std::string_view> take_text,
             FunctionRef<Token> take_token) const {
    size_t done = 0;
    for (size_t at = 0; at < text.size();) {
      const auto [entry, size] = longest(text.substr(at));
      if (!entry) {
        ++at;
        continue;
      }
      std::string_view before = text.substr(done, at - done);
      if (entry->strips_left) before.remove_suffix(trailing_space(before));
      if (!before.empty()) take_text(before);
      take_token(entry->token);
      at += size;
      while (entry->strips_right && at < text.size() && !longest(text.substr(at)).first &&
             trailing_space(text.substr(at, character_size(text.substr(at)))) > 0)
        at += character_size(text.substr(at));
      done = at;
    }
    if (done < text.size()) take_text(text.substr(done));
  }

  bool starts_with_special(std::string_view text) const {
    const Entry* entry = longest(text).first;
    return entry && entry->is_special;
  }

 private:
  static size_t trailing_space(std::string_view text) {
    static const Pattern kSpace(R"(\s+)");
    const std::vector<Pattern::Part> parts = kSpace.split(text);
    return !parts.empty() && parts.back().matches ? parts.back().text.size() : 0;
  }

  std::pair<const Entry*, size_t> longest(std::string_view text) const {
    std::pair<const Entry*, size_t> found;
    for (size_t node = 0, size = 0; size < text.size();) {
      const auto edge = edges_.find(node << 8 | as_bytes(text)[size++]);
      if (edge == edges_.end()) break;
      node = edge->second;
      if (const auto end = ends_.find(node); end != ends_.end()) found = {&end->second, size};
    }
    return found;
  }

  /// A trie: from a node and a byte to the next node, and the nodes at which a token ends.
  std::unordered_map<size_t, size_t> edges_;
  std::unordered_map<size_t, Entry> ends_;
};

std::string without_breaks(std::string_view text) {
  std::string joined;
  for (const auto part : std::views::split(text, kBreak)) joined.append(part.begin(), part.end());
  return joined;
}

}  // namespace

class Tokenizer::Parts {
 public:
  explicit Parts(const Json& file)
      : bpe(file.at("model")),
        normalise(normaliser_of(field_of(file, "normalizer"))),
        cut_words(pre_tokeniser_of(field_of(file, "pre_tokenizer"))),
        spelling(spelling_of(field_of(file, "decoder"))) {
    for (const auto& [text, token] : bpe.vocabulary()) set_bytes(token, spelling.bytes_of(text));
    for (const Json& added : field_of(file, "added_tokens")) add_token(added);
    for_each_stage(field_of(file, "post_processor"), "processors",
                   [&](const std::string& type, const Json& stage) {
                     if (type == "TemplateProcessing") return add_frame(stage);
                     if (type != "ByteLevel")
                       unsupported("its post_processor {} is not supported", quote(type));
                   });
  }

  Bpe bpe;
  Normaliser normalise;
  PreTokeniser cut_words;
  Spelling spelling;
  AddedTokens raw_tokens, normalised_tokens;
  std::vector<Token> prefix, suffix;
  std::vector<std::string> bytes;  ///< By token.

 private:
  static Token token_of(const Json& id) {
    return static_cast<Token>(integer_of(id, "token", 0, kMaxVocabulary - 1));
  }

  void set_bytes(Token token, std::string own) {
    if ((total_bytes_ += std::ssize(own)) > kMaxJsonBytes) bad_input("its tokens are too long");
    if (token >= std::ssize(bytes)) bytes.resize(token + 1);
    bytes[token] = std::move(own);
  }

  void add_token(const Json& added) {
    const std::string content = added.at("content");
    if (field_or(added, "single_word", false))
      unsupported("its token {} must be a single word", quote(content));
    const bool is_special = field_or(added, "special", false);
    const AddedTokens::Entry entry{token_of(added.at("id")), field_or(added, "lstrip", false),
                                   field_or(added, "rstrip", false), is_special};
    const bool is_normalised = field_or(added, "normalized", !is_special);
    const std::string text = is_normalised ? normalise(content) : content;
    (is_normalised ? normalised_tokens : raw_tokens).add(text, entry);
    set_bytes(entry.token, is_special ? "" : spelling.bytes_of(text));
  }

  void add_frame(const Json& stage) {
    constexpr size_t kLongestFrame = 256;
    std::vector<Token> before;
    bool has_text = false;
    for (const Json& item : stage.at("single")) {
      has_text |= item.contains("Sequence");
      if (item.contains("Sequence")) continue;
      const std::string name = item.at("SpecialToken").at("id");
      for (const Json& id : stage.at("special_tokens").at(name).at("ids"))
        (has_text ? suffix : before).push_back(token_of(id));
      if (before.size() + suffix.size() > kLongestFrame)
        bad_input("it frames a text with over {} tokens", kLongestFrame);
    }
    prefix.insert(prefix.begin(), before.begin(), before.end());
  }

  int64_t total_bytes_ = 0;
};

Tokenizer::Tokenizer(std::string_view json)
    : parts_(in_context([] { return "its tokeniser"; },
                        [&] {
                          return read_json(
                              as_bytes(json), "a tokenizer.json",
                              [](const Json& file) { return std::make_shared<const Parts>(file); });
                        })) {}

std::string Tokenizer::escape(std::string_view text) const {
  std::string escaped;
  for (bool breaks = false; !text.empty(); text.remove_prefix(1)) {
    // The break goes after the token's first character.
    if (const bool continues = (as_bytes(text)[0] & 0xC0) == 0x80; !continues) {
      if (breaks) escaped += kBreak;
      breaks = parts_->raw_tokens.starts_with_special(text) ||
               parts_->normalised_tokens.starts_with_special(text);
    }
    escaped += text[0];
  }
  return escaped;
}

std::vector<Token> Tokenizer::encode(std::string_view text, bool frames) const {
  if (std::ssize(text) > kMostTextBytes)
    bad_input("the text is longer than the limit of {}", size_text(kMostTextBytes));
  if (!is_valid_utf8(text)) bad_input("the text is not in UTF-8; save it as that");
  std::vector<Token> tokens = frames ? parts_->prefix : std::vector<Token>();
  bool starts_text = true;
  const auto take_token = [&](Token token) { tokens.push_back(token), starts_text = false; };
  const auto take_normalised = [&](std::string_view part) {
    std::vector<std::string> words{std::string(part)};
    if (!frames) words[0] = without_breaks(part);
    parts_->cut_words(words, std::exchange(starts_text, false));
    for (const std::string& word : words) parts_->bpe.encode(word, tokens);
  };
  const auto take_raw = [&](std::string_view part) {
    parts_->normalised_tokens.split(parts_->normalise(std::string(part)), take_normalised,
                                    take_token);
  };
  parts_->raw_tokens.split(text, take_raw, take_token);
  if (frames) tokens.insert(tokens.end(), parts_->suffix.begin(), parts_->suffix.end());
  return tokens;
}

std::string_view Tokenizer::bytes_of(Token token) const {
  return token >= 0 && token < std::ssize(parts_->bytes) ? std::string_view(parts_->bytes[token])
                                                         : std::string_view();
}

std::string Tokenizer::decode(std::span<const Token> tokens) const {
  std::string bytes;
  for (const Token token : tokens) bytes += bytes_of(token);
  if (parts_->spelling.drops_first_space && bytes.starts_with(' ')) bytes.erase(0, 1);
  return as_valid_utf8(bytes);
}

}  // namespace tg::language
