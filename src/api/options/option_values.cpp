#include "api/options/option_values.hpp"

#include <algorithm>
#include <charconv>

#include "base/error.hpp"
#include "base/text.hpp"
#include "base/words.hpp"

namespace tg::api {
namespace {

using tensorglass::Option;
using tensorglass::Options;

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
  bad_input("{} is no shape{}; write it as in image=1x3x48x192", quote(text),
            equals == std::string::npos ? " with an input's name" : "");
}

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

template <class Number>
Number parse_number(const std::string& given) {
  const std::string text = trimmed(given);
  Number number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error == std::errc::result_out_of_range) bad_input("{} is out of range", quote(text));
  if (error != std::errc() || end != text.data() + text.size())
    bad_input("{} is no {}number", quote(text), std::is_integral_v<Number> ? "whole " : "");
  return number;
}

/// Text without a separator is one part, even if it is empty.
std::vector<std::string> parts_of(const std::string& text, char separator) {
  std::vector<std::string> parts;
  for (size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = text.find(separator, start);
    parts.push_back(text.substr(start, end - start));
  }
  return parts;
}

int index_among(const std::string& text, const std::vector<std::string>& words) {
  const auto found = std::ranges::find(words, lower_case(text));
  if (found == words.end()) bad_input("{} is not one of: {}", quote(text), join(words, ", "));
  return static_cast<int>(found - words.begin());
}

/// The field stays as it was if the text is wrong.
template <class T>
void read_field(const Option& option, const std::string& text, T& field) {
  if constexpr (requires { field.has_value(); }) {
    typename T::value_type value{};
    read_field(option, text, value);
    field = value;
  } else if constexpr (std::is_same_v<T, bool> || std::is_enum_v<T>) {
    const int index = option.kind == Option::Kind::Choice
                          ? index_among(text, option.words())
                          : index_among(text, {"false", "true", "0", "1"}) % 2;
    field = static_cast<T>(option.flag.starts_with("no-") ? 1 - index : index);
  } else if constexpr (std::is_arithmetic_v<T>) {
    field = option.kind == Option::Kind::Size ? static_cast<T>(parse_size(text))
                                              : parse_number<T>(text);
  } else if constexpr (std::is_same_v<T, std::string>) {
    field = text;
  } else if constexpr (std::is_same_v<T, std::vector<std::string>>) {
    field.push_back(text);
  } else if constexpr (std::is_same_v<T, std::vector<double>>) {
    T numbers;
    for (const std::string& part : parts_of(text, ','))
      numbers.push_back(parse_number<double>(part));
    field = numbers;
  } else {
    throw Error(ErrorKind::Internal, "its row names no function that reads it");
  }
}

}  // namespace

void read_value(const Option& option, Options& options, const std::string& text) {
  std::visit([&](auto* field) { read_field(option, text, *field); }, option.field(options));
}

void read_shape(Options& options, const std::string& text) {
  const auto named = parse_shape(text);
  if (options.shapes.insert(named).second) return;
  const auto has_room = [&](auto& shapes) { return shapes.insert(named).second; };
  if (std::ranges::none_of(options.more_shapes, has_room)) options.more_shapes.push_back({named});
}

void read_stream(Options& options, const std::string& text) {
  const auto [name, shape] = parse_shape(text);
  if (options.stream.emplace(name, shape).first->second != shape)
    bad_input("it gives one input two shapes");
}

void read_state(Options& options, const std::string& text) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos)
    bad_input("it needs an input and an output, as in --state h=h_out");
  const std::string output = text.substr(equals + 1);
  if (options.state.emplace(text.substr(0, equals), output).first->second != output)
    bad_input("it gives one input two outputs");
}

void read_cores(Options& options, const std::string& text) {
  options.settings.push_back("cores=" + text);
}

void read_npu_layer(Options& options, const std::string& text) {
  text == "all" ? void(options.all_on_npu = true) : options.on_npu.push_back(text);
}

void read_split(Options& options, const std::string& text) {
  // A layer's name may hold "=" too.
  const size_t equals = text.rfind('=');
  (equals == std::string::npos ? options.split : options.layer_splits[text.substr(0, equals)]) =
      text.substr(equals + 1);
}

void read_engine(Options& options, const std::string& text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) bad_input("it needs a layer, as in --engine conv1=vector");
  options.layer_engines[text.substr(0, equals)] = text.substr(equals + 1);
}

}  // namespace tg::api

std::vector<std::string> tensorglass::Option::words() const {
  if (kind != Kind::Word && kind != Kind::Choice) return {};
  return tg::api::parts_of(placeholder, '|');
}
