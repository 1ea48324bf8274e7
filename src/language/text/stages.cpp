#include "language/text/stages.hpp"

#include <charconv>

#include "language/text/pattern.hpp"
#include "language/text/tokenizer.hpp"
#include "language/text/unicode.hpp"

namespace tg::language {
namespace {

using Words = std::vector<std::string>;

/// Each stage may multiply a text's length, so the result is limited too.
void check_growth(size_t bytes) {
  if (bytes > 8 * Tokenizer::kMostTextBytes)
    bad_input("the tokeniser makes the text grow past its limit");
}

Pattern pattern_of(const Json& stage) {
  const Json& pattern = stage.at("pattern");
  return pattern.contains("String") ? Pattern::literal(pattern.at("String").get<std::string>())
                                    : Pattern(pattern.at("Regex").get<std::string>());
}

Normaliser replacing(const Pattern& pattern, const std::string& content) {
  return [=](const std::string& text) {
    std::string result;
    for (const auto& [part, matches] : pattern.split(text))
      check_growth((result += matches ? std::string_view(content) : part).size());
    return result;
  };
}

Normaliser in_turn(std::vector<Normaliser> steps) {
  return [steps = std::move(steps)](std::string text) {
    for (const Normaliser& step : steps) check_growth((text = step(std::move(text))).size());
    return text;
  };
}

/// `behaviour` says what becomes of the parts that match.
PreTokeniser splitting(const Pattern& pattern, const std::string& behaviour, bool inverts = false) {
  const bool removes = behaviour == "Removed", joins_runs = behaviour == "Contiguous";
  const bool joins_previous = behaviour == "MergedWithPrevious",
             joins_next = behaviour == "MergedWithNext";
  if (!removes && !joins_runs && !joins_previous && !joins_next && behaviour != "Isolated")
    bad_input("it has no way of splitting named {}", quote(behaviour));
  return [=](Words& words, bool) {
    for (const std::string& word : std::exchange(words, {})) {
      std::optional<bool> matched;
      for (const auto& [part, is_match] : pattern.split(word)) {
        const bool matches = is_match != inverts;
        const bool joins = matched && ((joins_runs && matches == *matched) ||
                                       (joins_previous && matches && !*matched) ||
                                       (joins_next && !matches && *matched));
        matched = matches;
        if (!removes || !matches) (joins ? words.back() : words.emplace_back()) += part;
      }
    }
  };
}

void add_byte_level(const Json& stage, std::vector<PreTokeniser>& steps) {
  if (field_or(stage, "add_prefix_space", true)) {
    steps.push_back([](Words& words, bool) {
      for (std::string& word : words) word.insert(0, word.starts_with(' ') ? "" : " ");
    });
  }
  if (field_or(stage, "use_regex", true)) {
    const Pattern pattern(
        R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)");
    steps.push_back(splitting(pattern, "Isolated"));
  }
  steps.push_back([](Words& words, bool) {
    for (std::string& word : words) word = spell_bytes(word);
  });
}

/// Gives "always", "first" or "never".
std::string prepend_scheme(const Json& stage) {
  return field_or<std::string>(stage, "prepend_scheme",
                               field_or(stage, "add_prefix_space", true) ? "always" : "never");
}

void add_metaspace(const Json& stage, std::vector<PreTokeniser>& steps) {
  const std::string mark = stage.at("replacement");
  if (mark.empty() || character_size(mark) != mark.size())
    bad_input("its mark for a space is no single character");
  steps.push_back(
      [mark, scheme = prepend_scheme(stage), replace = replacing(Pattern::literal(" "), mark)](
          Words& words, bool starts_text) {
        for (std::string& word : words) {
          word = replace(std::move(word));
          const bool is_first = std::exchange(starts_text, false);
          if ((scheme == "always" || (scheme == "first" && is_first)) && !word.starts_with(mark))
            word.insert(0, mark);
        }
      });
  if (field_or(stage, "split", true))
    steps.push_back(splitting(Pattern::literal(mark), "MergedWithNext"));
}

std::string fallback_byte(std::string text) {
  uint8_t byte = 0;
  const bool is_byte = text.size() == 6 && text.starts_with("<0x") && text[5] == '>' &&
                       std::from_chars(&text[3], &text[5], byte, 16).ptr == &text[5];
  return is_byte ? std::string(1, static_cast<char>(byte)) : text;
}

}  // namespace

void for_each_stage(const Json& description, const char* list,
                    const std::function<void(const std::string&, const Json&)>& visit) {
  constexpr int kMostStages = 32;
  int count = 0;
  const std::function<void(const Json&)> walk = [&](const Json& stage) {
    if (++count > kMostStages) bad_input("it has more than {} {}", kMostStages, list);
    const std::string type = stage.at("type");
    type == "Sequence" ? void(std::ranges::for_each(stage.at(list), walk)) : visit(type, stage);
  };
  if (!description.is_null()) walk(description);
}

Normaliser normaliser_of(const Json& description) {
  std::vector<Normaliser> steps;
  for_each_stage(description, "normalizers", [&](const std::string& type, const Json& stage) {
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      steps.push_back([type](const std::string& text) { return normalised(text, type); });
    } else if (type == "Replace") {
      steps.push_back(replacing(pattern_of(stage), stage.at("content")));
    } else if (type == "Prepend") {
      steps.push_back([start = stage.at("prepend").get<std::string>()](const std::string& text) {
        return text.empty() ? text : start + text;
      });
    } else {
      unsupported("its normalizer {} is not supported", quote(type));
    }
  });
  return in_turn(std::move(steps));
}

PreTokeniser pre_tokeniser_of(const Json& description) {
  std::vector<PreTokeniser> steps;
  for_each_stage(description, "pretokenizers", [&](const std::string& type, const Json& stage) {
    if (type == "ByteLevel") return add_byte_level(stage, steps);
    if (type == "Metaspace") return add_metaspace(stage, steps);
    if (type == "Split")
      return steps.push_back(
          splitting(pattern_of(stage), stage.at("behavior"), field_or(stage, "invert", false)));
    if (type != "Digits") unsupported("its pre_tokenizer {} is not supported", quote(type));
    steps.push_back(splitting(Pattern(R"(\p{N})"), field_or(stage, "individual_digits", false)
                                                       ? "Isolated"
                                                       : "Contiguous"));
  });
  return [steps](Words& words, bool starts_text) {
    for (const PreTokeniser& step : steps) {
      step(words, starts_text);
      size_t bytes = 0;
      for (const std::string& word : words) bytes += word.size();
      check_growth(bytes);
    }
  };
}

Spelling spelling_of(const Json& description) {
  if (description.is_null()) unsupported("it has no decoder");
  std::vector<Normaliser> steps;
  bool is_fused = false, has_bytes = false, drops_first_space = false;
  for_each_stage(description, "decoders", [&](const std::string& type, const Json& stage) {
    // Patterns need valid text, which bytes may not be.
    const bool takes_text = !has_bytes && !is_fused;
    if (type == "ByteLevel" || type == "ByteFallback") {
      steps.push_back(type == "ByteLevel" ? Normaliser(spelled_bytes) : fallback_byte);
      has_bytes = true;
    } else if (type == "Replace" && takes_text) {
      steps.push_back(replacing(pattern_of(stage), stage.at("content")));
    } else if (type == "Metaspace" && takes_text) {
      steps.push_back(replacing(Pattern::literal(stage.at("replacement").get<std::string>()), " "));
      drops_first_space = prepend_scheme(stage) != "never";
    } else if (type == "Fuse") {
      is_fused = true;
    } else if (type == "Strip" && is_fused && stage.at("content") == " " &&
               stage.at("start") == 1 && stage.at("stop") == 0) {
      drops_first_space = true;
    } else {
      unsupported("its decoder {} is not supported in this form", quote(type));
    }
  });
  return {in_turn(std::move(steps)), drops_first_space};
}

}  // namespace tg::language
