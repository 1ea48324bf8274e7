#include "tensorglass/option_text.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"

namespace tensorglass {
namespace {

using namespace tg;
using Text = const std::string&;

std::pair<std::string, std::vector<int64_t>> parse_shape(const std::string& text) {
  const size_t equals = text.rfind('=');
  const char* end = text.data() + text.size();
  std::vector<int64_t> shape;
  for (const char* at = equals == std::string::npos ? end : &text[equals]; at != end;) {
    const auto [rest, error] = std::from_chars(at + 1, end, shape.emplace_back());
    if (error != std::errc() || shape.back() < 1) break;
    if (rest == end) return {text.substr(0, equals), shape};
    if (*rest != 'x' && *rest != 'X' && *rest != ',') break;
    at = rest;
  }
  bad_input("{} is no shape; write it as in --shape image=1x3x48x192", quote(text));
}

template <class Number>
Number parse_number(Text given) {
  const std::string text = trimmed(given);
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size())
    bad_input("{} is no {}number", quote(text), std::is_integral_v<Number> ? "whole " : "");
  return number;
}

std::vector<double> parse_numbers(Text text) {
  std::vector<double> numbers;
  for (size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = text.find(',', start);
    numbers.push_back(parse_number<double>(text.substr(start, end - start)));
  }
  return numbers;
}

int index_among(Text text, const std::vector<std::string>& words) {
  const auto found = std::ranges::find(words, lower_case(text));
  if (found == words.end()) bad_input("{} is not one of: {}", quote(text), join(words, ", "));
  return static_cast<int>(found - words.begin());
}

bool parse_switch(Text text) { return index_among(text, {"false", "true", "0", "1"}) % 2 == 1; }

using Setter = void (*)(Options&, Text);

const std::map<std::string, Setter>& setters() {
  static const std::map<std::string, Setter> kAll = {
      {"target", [](Options& to, Text text) { to.target = text; }},
      {"set", [](Options& to, Text text) { to.settings.push_back(text); }},
      {"calib", [](Options& to, Text text) { to.calibration_path = text; }},
      {"shape", add_shape},
      {"signature", [](Options& to, Text text) { to.signature = text; }},
      {"sram", [](Options& to, Text text) { to.sram_bytes = parse_size(text); }},
      {"arena", [](Options& to, Text text) { to.arena_bytes = parse_size(text); }},
      {"own-kernel", [](Options& to, Text text) { to.own_kernels.push_back(text); }},
      {"flash", [](Options& to, Text text) { to.flash_bytes = parse_size(text); }},
      {"optimize",
       [](Options& to, Text text) {
         to.goal = static_cast<Options::Goal>(index_among(text, {"latency", "memory"}));
       }},
      {"on-cpu", [](Options& to, Text text) { to.on_cpu.push_back(text); }},
      {"on-npu",
       [](Options& to, Text text) {
         text == "all" ? void(to.all_on_npu = true) : to.on_npu.push_back(text);
       }},
      {"approximate", [](Options& to, Text text) { to.approximate = parse_switch(text); }},
      {"activations", [](Options& to, Text text) { to.quantising.activations = text; }},
      {"weights", [](Options& to, Text text) { to.quantising.weights = text; }},
      {"weight-bits",
       [](Options& to, Text text) { to.quantising.weight_bits = parse_number<int>(text); }},
      {"plain", [](Options& to, Text text) { to.quantising.plain = parse_switch(text); }},
      {"recipe", [](Options& to, Text text) { to.quantising.recipe_path = text; }},
      {"resize",
       [](Options& to, Text text) {
         to.preprocessing.resize = static_cast<Preprocessing::Resize>(
             index_among(text, {"stretch", "crop", "letterbox"}));
       }},
      {"shorter-side",
       [](Options& to, Text text) { to.preprocessing.shorter_side = parse_number<int64_t>(text); }},
      {"channels",
       [](Options& to, Text text) {
         to.preprocessing.bgr = index_among(text, {"rgb", "bgr"}) == 1;
       }},
      {"mean", [](Options& to, Text text) { to.preprocessing.mean = parse_numbers(text); }},
      {"std", [](Options& to, Text text) { to.preprocessing.deviation = parse_numbers(text); }},
      {"plan", [](Options& to, Text text) { to.plans.push_back(text); }},
      {"no-fallback", [](Options& to, Text text) { to.fallback = !parse_switch(text); }},
      {"keep-state", [](Options& to, Text text) { to.keep_state = parse_switch(text); }},
      {"cache", [](Options& to, Text text) { to.cache_folder = text; }},
      {"cache-size", [](Options& to, Text text) { to.cache_bytes = parse_size(text); }},
      {"bucket", [](Options& to, Text text) { to.pad_to_bucket = parse_switch(text); }},
      {"threads", [](Options& to, Text text) { to.threads = parse_number<int>(text); }}};
  return kAll;
}

}  // namespace

int64_t parse_size(const std::string& text) {
  static const std::map<std::string, int> kShifts = {
      {"", 0},    {"b", 0},    {"k", 10}, {"kb", 10}, {"kib", 10}, {"m", 20},
      {"mb", 20}, {"mib", 20}, {"g", 30}, {"gb", 30}, {"gib", 30}};
  const char* end = text.data() + text.size();
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), end, number, std::chars_format::fixed);
  std::string suffix(rest, end);
  std::erase(suffix, ' ');
  for (char& c : suffix) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  const auto shift = kShifts.find(suffix);
  if (error == std::errc() && shift != kShifts.end()) {
    const double bytes = number * (1 << shift->second);
    // "384.000" is more likely a thousands separator than a fraction of a byte.
    const bool splits_bytes = shift->second == 0 && text.find('.') != std::string::npos;
    if (bytes >= 0 && bytes <= 0x1p40 && !splits_bytes) return static_cast<int64_t>(bytes);
  }
  bad_input("{} is no size; write bytes, or use a suffix as in 256K or 2MiB", quote(text));
}

void add_shape(Options& options, const std::string& text) {
  const auto named = parse_shape(text);
  if (options.shapes.insert(named).second) return;
  const auto has_room = [&](auto& shapes) { return shapes.insert(named).second; };
  if (std::ranges::none_of(options.more_shapes, has_room)) options.more_shapes.push_back({named});
}

void set_option(Options& options, const std::string& name, const std::string& value) {
  std::string key = name;
  std::ranges::replace(key, '_', '-');
  if (const auto found = setters().find(key); found != setters().end())
    return in_context([&] { return "option " + quote(name); },
                      [&] { found->second(options, value); });
  std::vector<std::string> known;
  for (const auto& [one, setter] : setters()) known.push_back(one);
  bad_input("there is no option {}{}", quote(name), suggestion(key, known));
}

std::string did_you_mean(const std::string& typed, const std::vector<std::string>& known) {
  return suggestion(typed, known);
}

}  // namespace tensorglass
