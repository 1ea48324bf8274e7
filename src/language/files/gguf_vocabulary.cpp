#include <numeric>
#include <unordered_set>

#include "language/files/gguf_parts.hpp"

namespace tg::language {
namespace {

enum TokenType : uint8_t { kUnknownToken = 2, kControlToken, kUserDefinedToken };

using Texts = std::vector<std::string>;

Json stage(const char* type, Json fields = Json::object()) {
  fields["type"] = type;
  return fields;
}

/// A file only names how its text is cut into words.
void describe_byte_level(const Json& metadata, Json& file) {
  const auto name = field_or<std::string>(metadata, "tokenizer.ggml.pre", "");
  const bool is_llama3 = name == "llama-bpe" || name == "llama3" || name == "llama-v3";
  const bool is_qwen = name == "qwen2" || name == "deepseek-r1-qwen";
  if (!is_llama3 && !is_qwen && name != "gpt-2" && name != "smollm")
    unsupported(
        "its pre-tokeniser {} is not supported; those that are: gpt-2, smollm, llama-bpe, qwen2",
        quote(name));
  Json stages = Json::array();
  if (name == "smollm") stages.push_back(stage("Digits", {{"individual_digits", true}}));
  if (is_llama3 || is_qwen) {
    const std::string pattern =
        std::string(R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})") +
        (is_llama3 ? "{1,3}" : "") + R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
    stages.push_back(stage("Split", {{"pattern", {{"Regex", pattern}}}, {"behavior", "Isolated"}}));
  }
  stages.push_back(
      stage("ByteLevel", {{"add_prefix_space", false}, {"use_regex", !is_llama3 && !is_qwen}}));
  if (is_qwen) file["normalizer"] = stage("NFC");
  file["pre_tokenizer"] = stage("Sequence", {{"pretokenizers", stages}});
  file["decoder"] = stage("ByteLevel");
  file["model"]["merges"] = metadata.at("tokenizer.ggml.merges");
  file["model"]["ignore_merges"] = is_llama3;
}

/// SentencePiece joins the neighbours that give the token of the highest score, in whichever way
/// they divide it.
Json merges_by_score(const Texts& tokens, const std::vector<float>& scores) {
  constexpr size_t kLongestMerged = 64;
  if (scores.size() != tokens.size() ||
      std::ranges::any_of(scores, [](float score) { return std::isnan(score); }))
    bad_input("its tokens and their scores do not fit");
  const std::unordered_set<std::string_view> known(tokens.begin(), tokens.end());
  std::vector<size_t> order(tokens.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return scores[index]; });
  Json merges = Json::array();
  for (const size_t index : order) {
    const std::string_view text = tokens[index];
    for (size_t cut = 1; cut < text.size() && text.size() <= kLongestMerged; ++cut) {
      if (known.contains(text.substr(0, cut)) && known.contains(text.substr(cut)))
        merges.push_back(Json::array({text.substr(0, cut), text.substr(cut)}));
    }
  }
  return merges;
}

void describe_sentence_piece(const Json& metadata, const Texts& tokens, Json& file) {
  const std::string mark = "\u2581";
  const auto replace = [](const std::string& from, const std::string& to) {
    return stage("Replace", {{"pattern", {{"String", from}}}, {"content", to}});
  };
  Json normalisers = Json::array({replace(" ", mark)});
  Json decoders = Json::array({replace(mark, " "), stage("ByteFallback"), stage("Fuse")});
  if (field_or(metadata, "tokenizer.ggml.add_space_prefix", true)) {
    normalisers.push_back(stage("Prepend", {{"prepend", mark}}));
    decoders.push_back(stage("Strip", {{"content", " "}, {"start", 1}, {"stop", 0}}));
  }
  file["normalizer"] = stage("Sequence", {{"normalizers", normalisers}});
  file["decoder"] = stage("Sequence", {{"decoders", decoders}});
  file["model"]["merges"] = merges_by_score(tokens, metadata.at("tokenizer.ggml.scores"));
  file["model"]["byte_fallback"] = true;
}

}  // namespace

TextSetup gguf_text_setup(const Json& metadata) {
  const Texts tokens = metadata.at("tokenizer.ggml.tokens");
  const Json& types = field_of(metadata, "tokenizer.ggml.token_type");
  Json file{{"added_tokens", Json::array()}, {"model", stage("BPE", {{"vocab", Json::object()}})}};
  for (size_t id = 0; id < tokens.size(); ++id) {
    file["model"]["vocab"][tokens[id]] = id;
    if (id < types.size() && types.at(id) >= kUnknownToken && types.at(id) <= kUserDefinedToken) {
      file["added_tokens"].push_back({{"id", id},
                                      {"content", tokens[id]},
                                      {"normalized", false},
                                      {"special", types.at(id) != kUserDefinedToken}});
    }
  }
  const std::string kind = metadata.at("tokenizer.ggml.model");
  if (kind != "gpt2" && kind != "llama")
    unsupported("its tokeniser {} is not supported", quote(kind));
  kind == "gpt2" ? describe_byte_level(metadata, file)
                 : describe_sentence_piece(metadata, tokens, file);

  const auto token_for = [&](const std::string& role) -> std::optional<Token> {
    const Json& id = field_of(metadata, "tokenizer.ggml." + role + "_token_id");
    if (id.is_null()) return std::nullopt;
    return static_cast<Token>(integer_of(id, role + " token", 0, std::ssize(tokens) - 1));
  };
  TextSetup text{.chat_template = field_or<std::string>(metadata, "tokenizer.chat_template", "")};
  for (const char* role : {"eos", "eot", "eom"}) {
    if (const std::optional<Token> token = token_for(role)) text.stop_tokens.push_back(*token);
  }
  if (const std::optional<Token> end = token_for("eos")) text.end_text = tokens[*end];
  if (const std::optional<Token> begin = token_for("bos")) {
    text.begin_text = tokens[*begin];
    if (field_or(metadata, "tokenizer.ggml.add_bos_token",
                 kind == "llama" || file["model"]["ignore_merges"] == true)) {
      file["post_processor"] = Json::parse(R"({"type": "TemplateProcessing",
          "single": [{"SpecialToken": {"id": "bos"}}, {"Sequence": {}}]})");
      file["post_processor"]["special_tokens"]["bos"]["ids"].push_back(*begin);
    }
  }
  text.tokenizer = file.dump();
  return text;
}

}  // namespace tg::language
