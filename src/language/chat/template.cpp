#include "language/chat/template.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "language/chat/expression.hpp"
#include "language/text/unicode.hpp"

namespace tg::language {
namespace jinja {
namespace {

enum class Flow : uint8_t { Next, Break, Continue };

/// Appends to the text.
using Statement = std::function<Flow(Scope&, std::string& text)>;
using Names = std::vector<std::string>;

/// Several names take the items of a list.
void assign(Scope& scope, const Names& names, const Value& value) {
  if (names.size() > 1 && (!value.is_array() || value.size() != names.size()))
    bad_input("it gives {} names a value of another length", names.size());
  for (size_t i = 0; i < names.size(); ++i)
    scope.frames.back()[names[i]] = names.size() == 1 ? value : value[i];
}

Value loop_facts(const Value& items, int64_t index) {
  const int64_t count = std::ssize(items);
  Value loop{{"index0", index},
             {"index", index + 1},
             {"revindex0", count - index - 1},
             {"revindex", count - index},
             {"first", index == 0},
             {"last", index + 1 == count},
             {"length", count}};
  if (index > 0) loop["previtem"] = items[index - 1];
  if (index + 1 < count) loop["nextitem"] = items[index + 1];
  return loop;
}

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : in_(source) {}

  /// Reads statements up to a tag that starts with one of `ends`, whose word it leaves unread.
  /// Without any, it reads to the end.
  Statement block(std::initializer_list<std::string_view> ends) {
    const Nesting level(depth_);
    auto all = std::make_shared<std::vector<Statement>>();
    const auto is_end = [&](std::string_view word) { return in_.is("{%") && in_.is(word, 1); };
    while (ends.size() == 0 ? in_.peek().kind != Lexeme::Kind::End
                            : std::ranges::none_of(ends, is_end))
      all->push_back(statement());
    in_.accept("{%");
    return [all](Scope& scope, std::string& text) {
      const Nesting inner(scope.depth);
      for (const Statement& one : *all) {
        scope.spend(64);
        if (const Flow flow = one(scope, text); flow != Flow::Next) return flow;
        check_weight(text.size());
      }
      return Flow::Next;
    };
  }

 private:
  void close(std::string_view word) { in_.expect(word), in_.expect("%}"); }

  /// Ends the present tag, and reads a block with the tag that ends it.
  Statement body_until(std::string_view end) {
    in_.expect("%}");
    Statement body = block({end});
    close(end);
    return body;
  }

  Statement statement() {
    if (in_.peek().kind == Lexeme::Kind::Text) {
      return [own = in_.take().text](Scope& scope, std::string& text) {
        return scope.spend(std::ssize(own)), text += own, Flow::Next;
      };
    }
    if (in_.accept("{{")) {
      const Expression value = parse_expression(in_);
      in_.expect("}}");
      return [value](Scope& scope, std::string& text) {
        return text += text_of(value(scope)), Flow::Next;
      };
    }
    in_.expect("{%");
    const std::string word = in_.name();
    if (word == "if") return branches();
    if (word == "for") return loop();
    if (word == "set") return assignment();
    if (word == "macro") return macro();
    if (word == "generation") return body_until("endgeneration");
    if (word != "break" && word != "continue") unsupported("it has the statement {}", quote(word));
    in_.expect("%}");
    return [flow = word == "break" ? Flow::Break : Flow::Continue](Scope&, std::string&) {
      return flow;
    };
  }

  Statement branches() {
    std::vector<std::pair<Expression, Statement>> cases;
    do {
      const Expression condition = parse_expression(in_);
      in_.expect("%}");
      cases.emplace_back(condition, block({"elif", "else", "endif"}));
    } while (in_.accept("elif"));
    const Statement otherwise =
        in_.accept("else") ? body_until("endif") : (close("endif"), Statement());
    return [=](Scope& scope, std::string& text) {
      for (const auto& [condition, body] : cases) {
        if (is_true(condition(scope))) return body(scope, text);
      }
      return otherwise ? otherwise(scope, text) : Flow::Next;
    };
  }

  Names targets() {
    Names names{in_.name()};
    while (in_.accept(",")) names.push_back(in_.name());
    return names;
  }

  Statement loop() {
    const Names names = targets();
    in_.expect("in");
    const Expression source = parse_expression(in_, /*takes_if=*/false);
    const Expression filter = in_.accept("if") ? parse_expression(in_) : Expression();
    in_.expect("%}");
    const Statement body = block({"else", "endfor"});
    const Statement otherwise =
        in_.accept("else") ? body_until("endfor") : (close("endfor"), Statement());
    return [=](Scope& scope, std::string& text) {
      Value items = Value::array();
      scope.frames.emplace_back();
      for (const Value& item : items_of(source(scope))) {
        if (!filter || (assign(scope, names, item), is_true(filter(scope)))) items.push_back(item);
      }
      for (int64_t index = 0; index < std::ssize(items); ++index) {
        scope.frames.back().clear();
        scope.spend(weight_of(scope.frames.back()["loop"] = loop_facts(items, index)));
        assign(scope, names, items[index]);
        if (body(scope, text) == Flow::Break) break;
      }
      scope.frames.pop_back();
      return items.empty() && otherwise ? otherwise(scope, text) : Flow::Next;
    };
  }

  Statement assignment() {
    const Names names = targets();
    const std::string attribute = in_.accept(".") ? in_.name() : "";
    Expression value;
    if (in_.accept("=")) {
      value = parse_expression(in_);
      in_.expect("%}");
    } else {
      value = [body = body_until("endset")](Scope& scope) { return captured(body, scope); };
    }
    return [=](Scope& scope, std::string&) {
      const Value own = value(scope);
      if (attribute.empty()) return assign(scope, names, own), Flow::Next;
      Value* space = scope.find(names[0]);
      if (!space || !space->is_object())
        bad_input("it sets an attribute of {}, which is no namespace", quote(names[0]));
      (*space)[attribute] = own;
      return Flow::Next;
    };
  }

  static Value captured(const Statement& body, Scope& scope) {
    std::string text;
    body(scope, text);
    return text;
  }

  Statement macro() {
    const std::string name = in_.name();
    std::vector<std::pair<std::string, Expression>> parameters;
    for (in_.expect("("); !in_.accept(")"); in_.accept(",")) {
      const std::string parameter = in_.name();
      parameters.emplace_back(parameter, in_.accept("=") ? parse_expression(in_) : Expression());
    }
    const auto call = [parameters, body = body_until("endmacro")](Scope& scope,
                                                                  const Arguments& given) {
      std::map<std::string, Value> frame;
      for (size_t index = 0; const auto& [parameter, fallback] : parameters) {
        const Value value = given.get(index++, parameter.c_str(), undefined());
        frame[parameter] = value.is_discarded() && fallback ? fallback(scope) : value;
      }
      // A macro sees the template's own variables, but not its caller's.
      std::vector<std::map<std::string, Value>> callers = std::exchange(scope.frames, {});
      scope.frames.push_back(std::move(callers[0]));
      scope.frames.push_back(std::move(frame));
      Value text = captured(body, scope);
      callers[0] = std::move(scope.frames[0]);
      scope.frames = std::move(callers);
      return text;
    };
    return [=](Scope& scope, std::string&) { return scope.macros[name] = call, Flow::Next; };
  }

  Lexemes in_;
  int depth_ = 0;
};

std::string render(const TextSetup& setup, std::span<const tensorglass::Message> messages) {
  constexpr int64_t kLongestTemplate = 1 << 20;
  if (std::ssize(setup.chat_template) > kLongestTemplate || !is_valid_utf8(setup.chat_template))
    bad_input("it must be UTF-8 of at most {}", size_text(kLongestTemplate));
  Scope scope;
  std::map<std::string, Value>& globals = scope.frames.emplace_back();
  Value& list = globals["messages"] = Value::array();
  for (const auto& [role, content] : messages)
    list.push_back({{"role", role}, {"content", content}});
  globals["add_generation_prompt"] = true;
  globals["tools"] = globals["documents"] = nullptr;
  if (!setup.begin_text.empty()) globals["bos_token"] = as_valid_utf8(setup.begin_text);
  if (!setup.end_text.empty()) globals["eos_token"] = as_valid_utf8(setup.end_text);
  std::string text;
  try {
    StatementParser(setup.chat_template).block({})(scope, text);
  } catch (const Value::exception& error) {
    bad_input("it uses a value of the wrong type: {}", printable(error.what()));
  }
  return text;
}

}  // namespace
}  // namespace jinja

std::string chat_prompt(const TextSetup& setup, std::span<const tensorglass::Message> messages) {
  if (setup.chat_template.empty()) bad_input("the model has no chat template; give it plain text");
  for (const auto& [role, content] : messages) {
    if (!is_valid_utf8(role) || !is_valid_utf8(content)) bad_input("a message is not in UTF-8");
  }
  return in_context([] { return "its chat template"; },
                    [&] { return jinja::render(setup, messages); });
}

}  // namespace tg::language
