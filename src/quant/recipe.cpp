#include "quant/recipe.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "target/section.hpp"

namespace tg::quant {
namespace {

constexpr int64_t kFormat = 1;
constexpr int64_t kMaxTextBytes = 8 << 20;

constexpr std::pair<const char*, bool Recipe::*> kSwitches[] = {
    {"equalise", &Recipe::equalise},
    {"correct_bias", &Recipe::correct_bias},
    {"compensate_rounding", &Recipe::compensate_rounding},
    {"safeguards", &Recipe::safeguards},
    {"hold_out", &Recipe::holds_out}};

Format read_format(Section& section, Format format) {
  section.word("activations", format.activations);
  if (section.has("weight_bits"))
    format.weight_bits = static_cast<int>(section.integer("weight_bits", kFewestWeightBits, 8));
  const bool is_single = format.activations == Precision::Float32;
  format.weight_only =
      section.has("weight_only") ? section.boolean("weight_only") : format.weight_only && is_single;
  if (format.weight_only && !is_single) bad_input("weight_only is for float32 activations");
  return format;
}

/// A TOML string. TOML holds only UTF-8, so other bytes are spelt as printable() does.
std::string quoted_key(const std::string& name) {
  std::string text = "\"";
  for (const char c : printable(name))
    text += c == '"' || c == '\\' ? std::string{'\\', c} : std::string{c};
  return text + '"';
}

template <class Enum>
void require_one_of(Enum value, const std::vector<Enum>& offered, const char* what,
                    const std::string& target) {
  if (std::ranges::count(offered, value) > 0) return;
  std::vector<std::string> words;
  for (const Enum other : offered) words.push_back(word_for(other));
  bad_input("{} has no {} {}; it has {}", printable(target), word_for(value), what,
            join(words, ", "));
}

}  // namespace

std::vector<std::string> words_of(RangeMethod) {
  return {"measured", "min-max", "percentile", "kl", "mse"};
}

std::vector<std::string> words_of(Compression::Goal) { return {"speed", "flash"}; }

std::string describe(const Format& format) {
  const std::string word = word_for(format.activations);
  return format.weight_only || (is_integer(format.activations) && format.weight_bits != 8)
             ? fmt::format("{}, {}-bit weights", word, format.weight_bits)
             : word;
}

std::string describe_raised(const Format& format, const Format& before) {
  return format.rounds_weights() && format.weight_bits != before.weight_bits
             ? fmt::format("{}, {}-bit weights", word_for(format.activations), format.weight_bits)
             : describe(format);
}

Recipe Recipe::for_target(const Numbers& numbers) {
  return {.scheme = {.weights = numbers.weights.front(), .scales = numbers.scales.front()},
          .format = {numbers.activations.front(), numbers.weight_bits}};
}

Recipe Recipe::plain() const {
  Recipe recipe = *this;
  recipe.ranges = RangeMethod::MinMax;
  recipe.equalise = recipe.correct_bias = recipe.compensate_rounding = false;
  recipe.compression.reset();
  return recipe;
}

Recipe parse_recipe(std::string_view text, const Recipe& defaults,
                    const std::function<void(Recipe&)>& overrule) {
  const toml::table table = parse_versioned(text, "recipe", kFormat, kMaxTextBytes);
  Section top(table, "");
  top.has("format");
  Recipe recipe = defaults;
  recipe.format = read_format(top, recipe.format);
  top.word("weights", recipe.scheme.weights);
  if (top.has("group_size"))
    recipe.scheme.group_size = top.power_of_two("group_size", kSmallestGroup, kLargestGroup);
  top.word("scales", recipe.scheme.scales);
  top.word("ranges", recipe.ranges);
  for (const auto& [key, member] : kSwitches) {
    if (top.has(key)) recipe.*member = top.boolean(key);
  }
  if (top.has("compression")) {
    Section section = top.section("compression");
    Compression& compression = recipe.compression.emplace();
    compression.weight_sqnr_db =
        section.number("weight_sqnr_db", Compression::kLeastDb, Compression::kMostDb);
    section.word("goal", compression.goal);
    section.finish();
  }
  if (overrule) overrule(recipe);
  if (top.has("layers")) {
    Section layers = top.section("layers");
    for (const std::string& name : layers.keys()) {
      Section layer = layers.section(name);
      recipe.layers[name] = read_format(layer, recipe.format);
      layer.finish();
    }
  }
  top.finish();
  return recipe;
}

std::string recipe_text(const Recipe& recipe) {
  std::string text = fmt::format(
      "format = {}\n\nactivations = \"{}\"\nweight_bits = {}\nweights = \"{}\"\ngroup_size = "
      "{}\nscales = \"{}\"\n\nranges = \"{}\"\n",
      kFormat, word_for(recipe.format.activations), recipe.format.weight_bits,
      word_for(recipe.scheme.weights), recipe.scheme.group_size, word_for(recipe.scheme.scales),
      word_for(recipe.ranges));
  if (recipe.format.weight_only) text += "weight_only = true\n";
  for (const auto& [key, member] : kSwitches) text += fmt::format("{} = {}\n", key, recipe.*member);
  if (const auto& compression = recipe.compression) {
    text += fmt::format("\n[compression]\nweight_sqnr_db = {}\ngoal = \"{}\"\n",
                        compression->weight_sqnr_db, word_for(compression->goal));
  }
  return text + "\n[layers]\n" + overrides_text(recipe.layers, recipe.format);
}

std::string overrides_text(const Overrides& layers, const Format& others) {
  std::string text;
  for (const auto& [name, format] : layers) {
    text += fmt::format("{} = {{ activations = \"{}\", weight_bits = {}{} }}\n", quoted_key(name),
                        word_for(format.activations), format.weight_bits,
                        format.weight_only || others.weight_only
                            ? fmt::format(", weight_only = {}", format.weight_only)
                            : "");
  }
  return text;
}

void require_offered(const Recipe& recipe, const Numbers& numbers, const std::string& target) {
  require_one_of(recipe.scheme.weights, numbers.weights, "weights", target);
  require_one_of(recipe.scheme.scales, numbers.scales, "scales", target);
  const auto require = [&](const Format& format) {
    if (!numbers.offers(format.activations))
      require_one_of(format.activations, numbers.activations, "activations", target);
    if (is_integer(format.activations) && format.weight_bits > numbers.weight_bits)
      bad_input("{} has weights of at most {} bits", printable(target), numbers.weight_bits);
  };
  require(recipe.format);
  for (const auto& layer : recipe.layers)
    in_context([&] { return "layer " + quote(layer.first); }, [&] { require(layer.second); });
}

}  // namespace tg::quant
