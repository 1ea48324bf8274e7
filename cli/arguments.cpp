#include "arguments.hpp"

#include <algorithm>
#include <charconv>
#include <map>

#include "tensorglass/error.hpp"

namespace tensorglass::cli {

double parse_milliseconds(const std::string& text) {
  static const std::map<std::string, double> kFactors = {
      {"", 1}, {"ms", 1}, {"us", 1e-3}, {"\u00b5s", 1e-3}, {"s", 1e3}};
  const char* end = text.data() + text.size();
  double number = 0;
  const auto [rest, error] = std::from_chars(text.data(), end, number);
  std::string unit(rest, end);
  std::erase(unit, ' ');
  if (error == std::errc() && kFactors.contains(unit)) return number * kFactors.at(unit);
  throw Error(ErrorKind::BadInput, "'" + text + "' is no time; write it as in 10ms, 500us or 0.2s");
}

Sweep parse_sweep(const std::string& text) {
  const size_t equals = text.find('=');
  Sweep sweep{text.substr(0, equals), {""}};
  int depth = 0;
  for (const char c : equals == std::string::npos ? "" : text.substr(equals + 1)) {
    depth += c == '[' || c == '{' ? 1 : c == ']' || c == '}' ? -1 : 0;
    if (c == ',' && depth == 0) {
      sweep.values.emplace_back();
    } else if (c != ' ' || !sweep.values.back().empty()) {
      sweep.values.back() += c;
    }
  }
  if (sweep.field.empty() || std::ranges::count(sweep.values, "") > 0)
    throw Error(ErrorKind::BadInput,
                "'" + text + "' is no sweep; write it as in --sweep cores=1,2,4");
  return sweep;
}

}  // namespace tensorglass::cli
