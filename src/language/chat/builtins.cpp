// The filters, methods, tests and functions that chat templates use.
#include <utf8proc.h>

#include <ctime>

#include "base/error.hpp"
#include "base/text.hpp"
#include "language/chat/value.hpp"
#include "language/text/unicode.hpp"

namespace tg::language::jinja {
namespace {

using Subject = const Value&;
using Given = const Arguments&;

int32_t point_of(std::string_view character) {
  int32_t point = 0;
  utf8proc_iterate(as_bytes(character).data(), std::ssize(character), &point);
  return point;
}

/// Whether Python's str.isspace() holds for the first character.
bool starts_with_space(std::string_view text) {
  const utf8proc_property_t& property = *utf8proc_get_property(point_of(text));
  return property.category == UTF8PROC_CATEGORY_ZS ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_WS ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_B ||
         property.bidi_class == UTF8PROC_BIDI_CLASS_S;
}

template <bool kLeft, bool kRight>
Value stripped(Subject subject, Given given) {
  const std::string text = text_of(subject);
  const Value set = given.get(0, "chars");
  size_t first = text.size(), end = 0;
  for (size_t at = 0; at < text.size();) {
    const std::string character = text.substr(at, character_size(&text[at]));
    const bool goes =
        set.is_null() ? starts_with_space(character) : is_true(combined("in", character, set));
    if (!goes) first = std::min(first, at), end = at + character.size();
    at += character.size();
  }
  if (end == 0) return "";
  return text.substr(0, kRight ? end : text.size()).substr(kLeft ? first : 0);
}

/// The first character's case goes by `kFirstUpper`, and that of the others by `kRestUpper`.
template <bool kFirstUpper, bool kRestUpper>
Value with_case(Subject subject, Given) {
  std::string text;
  for (const Value& character : items_of(text_of(subject))) {
    const int32_t point = point_of(character.get_ref<const std::string&>());
    const bool is_upper = text.empty() ? kFirstUpper : kRestUpper;
    uint8_t bytes[4];
    text.append(bytes,
                bytes + utf8proc_encode_char(
                            is_upper ? utf8proc_toupper(point) : utf8proc_tolower(point), bytes));
  }
  return text;
}

Value joined(Subject subject, Given given) {
  const std::string between = text_of(given.get(0, "d", ""));
  std::string text;
  for (bool is_first = true; const Value& item : items_of(subject))
    check_weight((text += (std::exchange(is_first, false) ? "" : between) + text_of(item)).size());
  return text;
}

Value split_at(const std::string& text, const std::string& mark, int64_t most_cuts) {
  if (mark.empty()) unsupported("it splits or replaces without a separator");
  Value parts = Value::array();
  for (size_t start = 0, end = 0; end != text.npos; start = end + mark.size()) {
    end = std::ssize(parts) == most_cuts ? text.npos : text.find(mark, start);
    parts.push_back(text.substr(start, end - start));
    check_weight(32 * parts.size());
  }
  return parts;
}

template <bool kAtEnd>
Value has_affix(Subject subject, Given given) {
  const std::string text = subject;
  const Value affixes = given.get(0, "");
  return std::any_of(affixes.begin(), affixes.end(), [&](const std::string& affix) {
    return kAtEnd ? text.ends_with(affix) : text.starts_with(affix);
  });
}

template <class Make>
Value mapped(Subject subject, const Make& make) {
  Value results = Value::array();
  size_t weight = 0;
  for (const Value& item : items_of(subject))
    check_weight(weight += weight_of(results.emplace_back(make(item))));
  return results;
}

/// select, reject, selectattr and rejectattr.
template <bool kKeeps, bool kByAttribute>
Value selected(Subject subject, Given given) {
  const Value attribute = given.get(0, ""), test = given.get(kByAttribute, ""),
              operand = given.get(kByAttribute + 1, "");
  Value kept = Value::array();
  for (const Value& item : items_of(subject)) {
    const Value tested = kByAttribute ? member(item, attribute) : item;
    if ((test.is_null() ? is_true(tested) : passes_test(test, tested, operand)) == kKeeps)
      kept.push_back(item);
  }
  return kept;
}

Value map_filter(Subject subject, Given given) {
  const Value first = given.get(0, "attribute");
  if (first == "map") unsupported("it maps with map");
  return mapped(subject, [&](Subject item) {
    return given.positional.empty() ? member(item, first) : filtered(first, item, {});
  });
}

Value default_filter(Subject subject, Given given) {
  const bool is_missing =
      is_true(given.get(1, "boolean")) ? !is_true(subject) : subject.is_discarded();
  return is_missing ? given.get(0, "default_value", "") : subject;
}

Value length_of(Subject subject, Given) { return items_of(subject).size(); }

Value to_json(Subject subject, Given given) {
  const Value indent = given.get(1, "indent");
  if (is_true(given.get(0, "ensure_ascii")) || given.named.contains("separators") ||
      given.named.contains("sort_keys"))
    unsupported("it gives tojson an option other than indent");
  return json_text(subject, indent.is_null() ? -1 : whole(indent));
}

const std::map<std::string, Value (*)(Subject, Given)> kFilters = {
    {"trim", stripped<true, true>},
    {"strip", stripped<true, true>},
    {"lstrip", stripped<true, false>},
    {"rstrip", stripped<false, true>},
    {"lower", with_case<false, false>},
    {"upper", with_case<true, true>},
    {"capitalize", with_case<true, false>},
    {"startswith", has_affix<false>},
    {"endswith", has_affix<true>},
    {"join", joined},
    {"select", selected<true, false>},
    {"reject", selected<false, false>},
    {"selectattr", selected<true, true>},
    {"rejectattr", selected<false, true>},
    {"map", map_filter},
    {"default", default_filter},
    {"length", length_of},
    {"count", length_of},
    {"tojson", to_json},
    {"safe", [](Subject it, Given) { return it; }},
    {"string", [](Subject it, Given) { return Value(text_of(it)); }},
    {"list", [](Subject it, Given) { return items_of(it); }},
    {"keys", [](Subject it, Given) { return items_of(it); }},
    {"first", [](Subject it, Given) { return member(items_of(it), 0); }},
    {"last", [](Subject it, Given) { return member(items_of(it), -1); }},
    {"reverse", [](Subject it, Given) { return sliced(it, {}, {}, -1); }},
    {"values",
     [](Subject it, Given) { return mapped(it, [&](Subject key) { return member(it, key); }); }},
    {"items",
     [](Subject it, Given) {
       return mapped(it, [&](Subject key) { return Value::array({key, member(it, key)}); });
     }},
    {"get",
     [](Subject it, Given given) {
       return it.value(given.get(0, "").get<std::string>(), given.get(1, "default"));
     }},
    {"split",
     [](Subject it, Given given) {
       return split_at(it, given.get(0, "sep", ""), whole(given.get(1, "maxsplit", -1)));
     }},
    {"replace", [](Subject it, Given given) {
       return joined(split_at(text_of(it), given.get(0, "old"), whole(given.get(2, "count", -1))),
                     {{given.get(1, "new")}});
     }}};

Value range(Given given) {
  constexpr size_t kLongest = 100000;
  const bool has_start = given.positional.size() > 1;
  const int64_t end = whole(given.get(has_start, "")), step = whole(given.get(2, "", 1));
  Value numbers = Value::array();
  for (int64_t at = has_start ? whole(given.get(0, "")) : 0; step > 0 ? at < end : at > end;
       at += step) {
    if (numbers.size() == kLongest) bad_input("it has a range past the limit of {}", kLongest);
    numbers.push_back(at);
  }
  return numbers;
}

Value time_now(Given given) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  char text[256];
  return as_valid_utf8(
      {text, std::strftime(text, sizeof text, text_of(given.get(0, "format")).c_str(),
                           localtime_r(&now, &parts))});
}

const std::map<std::string, Value (*)(Given)> kGlobals = {
    {"range", range},
    {"strftime_now", time_now},
    {"namespace", [](Given given) { return given.named; }},
    {"dict", [](Given given) { return given.named; }},
    {"raise_exception", [](Given given) -> Value {
       bad_input("it refuses the messages: {}",
                 printable(text_of(given.get(0, "message")).substr(0, 400)));
     }}};

}  // namespace

Value filtered(const std::string& name, Subject subject, Given arguments) {
  if (!kFilters.contains(name)) unsupported("it uses the filter or method {}", quote(name));
  return kFilters.at(name)(subject, arguments);
}

bool passes_test(const std::string& name, Subject subject, const Value& argument) {
  if (name == "defined" || name == "undefined")
    return subject.is_discarded() == (name == "undefined");
  if (name == "true" || name == "false") return subject.is_boolean() && subject == (name == "true");
  if (name == "iterable" || name == "sequence")
    return subject.is_structured() || subject.is_string() || subject.is_discarded();
  if (name == "odd" || name == "even") return (whole(subject) % 2 == 0) == (name == "even");
  if (name == "equalto" || name == "eq" || name == "==")
    return is_true(combined("==", subject, argument));
  if (name == "ne" || name == "!=") return is_true(combined("!=", subject, argument));
  if (name == "in") return is_true(combined("in", subject, argument));
  if (name == "none") return subject.is_null();
  if (name == "string") return subject.is_string();
  if (name == "mapping") return subject.is_object();
  if (name == "boolean") return subject.is_boolean();
  if (name == "integer") return subject.is_number_integer();
  if (name == "number") return subject.is_number() || subject.is_boolean();
  unsupported("it uses the test {}", quote(name));
}

bool is_global(const std::string& name) { return kGlobals.contains(name); }

Value call_global(const std::string& name, Given arguments) {
  if (!is_global(name)) unsupported("it calls {}", quote(name));
  return kGlobals.at(name)(arguments);
}

}  // namespace tg::language::jinja
