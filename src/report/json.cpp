#include "report/json.hpp"

#include <cmath>

namespace tg::report {

using tensorglass::JsonValue;

JsonValue to_value(const Json& json) {
  if (json.is_boolean()) return {json.get<bool>()};
  if (json.is_number_unsigned()) return {json.get<uint64_t>()};
  if (json.is_number_integer()) return {json.get<int64_t>()};
  if (json.is_number_float() && std::isfinite(json.get<double>())) return {json.get<double>()};
  if (json.is_string()) return {json.get<std::string>()};
  if (!json.is_structured()) return {};
  JsonValue::Object all;
  for (auto one = json.begin(); one != json.end(); ++one) {
    if (json.is_object()) all.keys.push_back(one.key());
    all.values.push_back(to_value(*one));
  }
  return json.is_object() ? JsonValue{std::move(all)} : JsonValue{std::move(all.values)};
}

Json from_value(const JsonValue& value) {
  const auto convert = []<class T>(const T& held) {
    Json json;
    if constexpr (std::is_same_v<T, JsonValue::Object>) {
      json = Json::object();
      for (size_t i = 0; i < held.keys.size(); ++i)
        json[held.keys[i]] = from_value(held.values.at(i));
    } else if constexpr (std::is_same_v<T, std::vector<JsonValue>>) {
      json = Json::array();
      for (const JsonValue& item : held) json.push_back(from_value(item));
    } else if constexpr (!std::is_same_v<T, std::monostate>) {
      json = held;
    }
    return json;
  };
  return std::visit(convert, value.value);
}

tensorglass::Report report_of(std::string text, const Json& json, tensorglass::Result result,
                              bool passed) {
  return {.text = std::move(text),
          .json = to_string(json),
          .passed = passed,
          .result = std::move(result),
          .fields = to_value(json)};
}

}  // namespace tg::report
