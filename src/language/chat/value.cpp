#include "language/chat/value.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "language/text/unicode.hpp"

namespace tg::language::jinja {
namespace {

constexpr int64_t kItemWeight = 32;

Value integer_result(char sign, bool floors, int64_t a, int64_t b) {
  // Operands stay far from overflow, since whole() bounds them.
  if (sign == '+') return a + b;
  if (sign == '-') return a - b;
  if (sign == '*') return a * b;
  if (b == 0) bad_input("it divides by zero");
  const int64_t rest = (a % b + b) % b;
  if (sign == '%') return rest;
  return floors ? Value((a - rest) / b) : Value(static_cast<double>(a) / static_cast<double>(b));
}

bool are_equal(const Value& a, const Value& b) {
  if (a.is_boolean() != b.is_boolean() && (a.is_number() || b.is_number()))
    return (a.is_boolean() ? Value(whole(a)) : a) == (b.is_boolean() ? Value(whole(b)) : b);
  return a.is_discarded() ? b.is_discarded() : a == b;
}

bool is_within(const Value& part, const Value& all) {
  if (all.is_string())
    return all.get_ref<const std::string&>().find(part.get<std::string>()) != std::string::npos;
  if (all.is_object()) return part.is_string() && all.contains(part.get<std::string>());
  const Value items = items_of(all);
  return std::any_of(items.begin(), items.end(),
                     [&](const Value& item) { return are_equal(item, part); });
}

/// Python's repr().
std::string literal_of(const Value& value) {
  if (!value.is_string()) return text_of(value);
  const auto& text = value.get_ref<const std::string&>();
  const char mark = text.find('\'') != text.npos && text.find('"') == text.npos ? '"' : '\'';
  return mark + escaped_as_in_python(text, mark) + mark;
}

}  // namespace

void check_weight(size_t weight) {
  if (weight > kMostWeight)
    bad_input("it makes a value past the limit of {}", size_text(kMostWeight));
}

int64_t weight_of(const Value& value, int depth) {
  constexpr int kDeepest = 32;
  if (depth > kDeepest) bad_input("it nests values past the limit of {} levels", kDeepest);
  int64_t weight =
      kItemWeight + (value.is_string() ? std::ssize(value.get_ref<const std::string&>()) : 0);
  for (auto item = value.begin(); value.is_structured() && item != value.end(); ++item)
    weight += weight_of(*item, depth + 1) + (value.is_object() ? std::ssize(item.key()) : 0);
  check_weight(weight);
  return weight;
}

bool is_true(const Value& value) {
  if (value.is_string()) return !value.get_ref<const std::string&>().empty();
  if (value.is_structured()) return !value.empty();
  return value.is_boolean() ? value.get<bool>() : value.is_number() && value != 0;
}

int64_t whole(const Value& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (!value.is_number_integer() || value > INT32_MAX || value < -INT32_MAX)
    bad_input("it needs a whole number of 32 bits, not {}", quote(text_of(value).substr(0, 40)));
  return value.get<int64_t>();
}

std::string text_of(const Value& value) {
  if (value.is_string()) return value;
  if (value.is_discarded()) return "";
  if (value.is_null()) return "None";
  if (value.is_boolean()) return is_true(value) ? "True" : "False";
  if (value.is_number()) return value.dump();
  std::vector<std::string> parts;
  for (auto item = value.begin(); item != value.end(); ++item)
    parts.push_back((value.is_object() ? literal_of(item.key()) + ": " : "") + literal_of(*item));
  return value.is_object() ? "{" + join(parts, ", ") + "}" : "[" + join(parts, ", ") + "]";
}

std::string json_text(const Value& value, int64_t indent, int64_t level) {
  if (value.is_discarded()) bad_input("it writes an undefined value as JSON");
  if (!value.is_structured() || value.empty()) return value.dump();
  const auto line = [&](int64_t depth) {
    if (indent >= 0) check_weight(indent * depth);
    return indent < 0 ? "" : "\n" + std::string(indent * depth, ' ');
  };
  std::string text = value.is_object() ? "{" : "[";
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) text += indent < 0 ? ", " : ",";
    text += line(level + 1) + (value.is_object() ? Value(item.key()).dump() + ": " : "");
    check_weight((text += json_text(*item, indent, level + 1)).size());
  }
  return text + line(level) + (value.is_object() ? "}" : "]");
}

Value items_of(const Value& value) {
  if (value.is_array()) return value;
  Value items = Value::array();
  if (value.is_string()) {
    std::string_view rest = value.get_ref<const std::string&>();
    check_weight(rest.size() * kItemWeight);
    for (; !rest.empty(); rest.remove_prefix(character_size(rest)))
      items.push_back(rest.substr(0, character_size(rest)));
  } else if (value.is_object()) {
    for (auto item = value.begin(); item != value.end(); ++item) items.push_back(item.key());
  } else if (!value.is_discarded()) {
    bad_input("it goes through {}, which has no items", text_of(value));
  }
  return items;
}

Value member(const Value& value, const Value& key) {
  if (value.is_discarded())
    bad_input("it takes {} of an undefined value", quote(text_of(key).substr(0, 40)));
  if (value.is_object())
    return key.is_string() ? value.value(key.get<std::string>(), undefined()) : undefined();
  if (!key.is_number_integer() || (!value.is_array() && !value.is_string())) return undefined();
  if (value.is_string()) return member(items_of(value), key);
  const int64_t index = whole(key) + (key < 0 ? std::ssize(value) : 0);
  return index >= 0 && index < std::ssize(value) ? value[index] : undefined();
}

Value sliced(const Value& value, const Value& start, const Value& end, const Value& step) {
  const Value items = items_of(value);
  const int64_t count = std::ssize(items), by = step.is_null() ? 1 : whole(step);
  if (by == 0) bad_input("it slices with a step of 0");
  const int64_t least = by > 0 ? 0 : -1, most = least + count;
  const auto place = [&](const Value& bound, int64_t fallback) {
    return bound.is_null() ? fallback
                           : std::clamp(whole(bound) + (bound < 0 ? count : 0), least, most);
  };
  const int64_t last = place(end, by > 0 ? most : least);
  Value part = Value::array();
  for (int64_t at = place(start, by > 0 ? least : most); by > 0 ? at < last : at > last; at += by)
    part.push_back(items[at]);
  return value.is_string() ? filtered("join", part, {}) : part;
}

Value combined(const std::string& sign, const Value& a, const Value& b) {
  if (sign == "~") return text_of(a) + text_of(b);
  if (sign == "in") return is_within(a, b);
  if (sign == "==" || sign == "!=") return are_equal(a, b) == (sign == "==");
  const bool are_texts = a.is_string() && b.is_string();
  if (sign == "+" && are_texts) return text_of(a) + text_of(b);
  if (sign == "+" && a.is_array() && b.is_array()) {
    Value both = a;
    both.insert(both.end(), b.begin(), b.end());
    return both;
  }
  if (sign == "*" && a.is_string()) {
    const std::string once = a;
    const int64_t times = once.empty() ? 0 : std::max<int64_t>(whole(b), 0);
    check_weight(once.size() * times);
    std::string all;
    for (int64_t i = 0; i < times; ++i) all += once;
    return all;
  }
  if (sign[0] != '<' && sign[0] != '>')
    return integer_result(sign[0], sign == "//", whole(a), whole(b));
  if (!are_texts && !(a.is_number() && b.is_number()))
    bad_input("it compares a {} with a {}", a.type_name(), b.type_name());
  return (sign[0] == '<' ? a < b : b < a) || (sign.size() == 2 && a == b);
}

Value Arguments::get(size_t index, const char* name, const Value& fallback) const {
  return index < positional.size() ? positional[index] : named.value(name, fallback);
}

}  // namespace tg::language::jinja
