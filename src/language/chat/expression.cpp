#include "language/chat/expression.hpp"

#include "base/error.hpp"
#include "base/poll.hpp"

namespace tg::language::jinja {
namespace {

using ArgumentList = std::function<Arguments(Scope&)>;

/// Every expression passes through here, so its depth and its result's weight are counted.
Expression counted(Expression inner) {
  return [own = std::make_shared<const Expression>(std::move(inner))](Scope& scope) {
    const Nesting level(scope.depth);
    Value value = (*own)(scope);
    scope.spend(weight_of(value));
    return value;
  };
}

Expression literal(const Value& value) {
  return counted([own = std::make_shared<const Value>(value)](Scope&) { return *own; });
}

Expression negated(const Expression& inner) {
  return counted([=](Scope& scope) { return Value(!is_true(inner(scope))); });
}

/// Recursive descent, with a function for each level of precedence from the loosest on.
class ExpressionParser {
 public:
  explicit ExpressionParser(Lexemes& lexemes) : in_(lexemes) {}

  Expression conditional() {
    const Nesting level(depth_);
    Expression value = logical(true);
    if (!in_.accept("if")) return value;
    const Expression condition = logical(true);
    const Expression other = in_.accept("else") ? conditional() : literal(undefined());
    return counted(
        [=](Scope& scope) { return is_true(condition(scope)) ? value(scope) : other(scope); });
  }

  Expression logical(bool is_or) {
    const auto operand = [&] { return is_or ? logical(false) : negation(); };
    Expression left = operand();
    while (in_.accept(is_or ? "or" : "and")) {
      left = counted([=, right = operand()](Scope& scope) {
        Value first = left(scope);
        return is_true(first) == is_or ? first : right(scope);
      });
    }
    return left;
  }

 private:
  Expression negation() { return in_.accept("not") ? negated(negation()) : binary(0); }

  Expression binary(size_t level) {
    static const std::vector<std::vector<std::string>> kSigns = {
        {"==", "!=", "<", "<=", ">", ">=", "in"}, {"+", "-"}, {"~"}, {"*", "/", "//", "%"}};
    if (level == kSigns.size()) return with_filters(signed_operand());
    Expression left = binary(level + 1);
    for (;;) {
      const bool negates = level == 0 && in_.is("in", 1) && in_.accept("not");
      const auto sign = std::ranges::find_if(
          kSigns[level], [&](const std::string& one) { return in_.accept(one); });
      if (sign == kSigns[level].end()) return left;
      left = counted([=, right = binary(level + 1)](Scope& scope) {
        const Value first = left(scope);
        return combined(*sign, first, right(scope));
      });
      if (negates) left = negated(left);
    }
  }

  Expression signed_operand() {
    if (!in_.accept("-")) return with_postfixes(primary());
    return counted(
        [inner = signed_operand()](Scope& scope) { return combined("-", 0, inner(scope)); });
  }

  Expression with_filters(Expression value) {
    for (;;) {
      if (in_.accept("|")) {
        value = applied(value, in_.name());
      } else if (in_.accept("is")) {
        value = tested(value);
      } else {
        return value;
      }
    }
  }

  Expression applied(const Expression& subject, const std::string& name) {
    return counted([=, given = arguments()](Scope& scope) {
      const Value own = subject(scope);
      return filtered(name, own, given(scope));
    });
  }

  Expression tested(const Expression& subject) {
    const bool negates = in_.accept("not");
    const std::string name = in_.name();
    const bool has_operand =
        in_.is("(") || name == "equalto" || name == "eq" || name == "ne" || name == "in";
    return counted(
        [=, operand = has_operand ? with_postfixes(primary()) : literal(nullptr)](Scope& scope) {
          return Value(passes_test(name, subject(scope), operand(scope)) != negates);
        });
  }

  Expression with_postfixes(Expression value) {
    for (;;) {
      if (in_.accept("[")) {
        value = subscript(value);
      } else if (!in_.accept(".")) {
        return value;
      } else if (in_.is("(", 1)) {
        value = applied(value, in_.name());
      } else {
        const bool is_index = in_.peek().kind == Lexeme::Kind::Number;
        value = indexed(value, is_index ? primary() : literal(in_.name()));
      }
    }
  }

  static Expression indexed(const Expression& value, const Expression& key) {
    return counted([=](Scope& scope) { return member(value(scope), key(scope)); });
  }

  Expression subscript(const Expression& value) {
    std::vector<Expression> bounds;
    do bounds.push_back(in_.is(":") || in_.is("]") ? literal(nullptr) : conditional());
    while (bounds.size() < 3 && in_.accept(":"));
    in_.expect("]");
    if (bounds.size() == 1) return indexed(value, bounds[0]);
    bounds.resize(3, literal(nullptr));
    return counted([=](Scope& scope) {
      return sliced(value(scope), bounds[0](scope), bounds[1](scope), bounds[2](scope));
    });
  }

  /// Reads items between commas, up to and with `end`.
  template <class Item>
  void each_until(std::string_view end, const Item& item) {
    while (!in_.accept(end)) {
      item();
      if (!in_.is(end)) in_.expect(",");
    }
  }

  /// Reads the arguments in brackets, if there are any.
  ArgumentList arguments() {
    std::vector<std::pair<std::string, Expression>> all;
    if (in_.accept("(")) {
      each_until(")", [&] {
        const std::string name = in_.is("=", 1) ? in_.name() : "";
        if (!name.empty()) in_.expect("=");
        all.emplace_back(name, conditional());
      });
    }
    return [all](Scope& scope) {
      Arguments given;
      for (const auto& [name, value] : all)
        (name.empty() ? given.positional.emplace_back() : given.named[name]) = value(scope);
      return given;
    };
  }

  Expression list_until(std::string_view end, std::vector<Expression> items = {}) {
    each_until(end, [&] { items.push_back(conditional()); });
    return counted([items](Scope& scope) {
      Value list = Value::array();
      for (const Expression& item : items) list.push_back(item(scope));
      return list;
    });
  }

  Expression dictionary() {
    std::vector<std::pair<Expression, Expression>> entries;
    each_until("}", [&] {
      const Expression key = conditional();
      in_.expect(":");
      entries.emplace_back(key, conditional());
    });
    return counted([entries](Scope& scope) {
      Value object = Value::object();
      for (const auto& [key, value] : entries) object[text_of(key(scope))] = value(scope);
      return object;
    });
  }

  Expression named(const std::string& name) {
    if (name == "true" || name == "True" || name == "false" || name == "False")
      return literal(name.size() == 4);
    if (name == "none" || name == "None") return literal(nullptr);
    if (in_.is("(")) {
      return counted([=, given = arguments()](Scope& scope) {
        if (!scope.macros.contains(name)) return call_global(name, given(scope));
        // The macro may define itself anew while it runs.
        const auto macro = scope.macros.at(name);
        return macro(scope, given(scope));
      });
    }
    return counted([=](Scope& scope) {
      if (const Value* found = scope.find(name)) return *found;
      return scope.macros.contains(name) || is_global(name) ? Value(name) : undefined();
    });
  }

  Expression primary() {
    using enum Lexeme::Kind;
    if (in_.peek().kind == Name) return named(in_.name());
    if (in_.peek().kind == Number) return literal(Value::parse(in_.take().text));
    if (in_.peek().kind == String) {
      std::string text;
      while (in_.peek().kind == String) text += in_.take().text;
      return literal(text);
    }
    if (in_.accept("[")) return list_until("]");
    if (in_.accept("{")) return dictionary();
    if (!in_.accept("(")) in_.fail("a value");
    if (in_.is(")")) return list_until(")");
    Expression first = conditional();
    if (in_.accept(",")) return list_until(")", {first});
    in_.expect(")");
    return first;
  }

  Lexemes& in_;
  int depth_ = 0;
};

}  // namespace

Nesting::Nesting(int& depth) : depth_(depth) {
  constexpr int kDeepest = 200;
  if (depth == kDeepest) bad_input("it nests past the limit of {} levels", kDeepest);
  ++depth;
}

Value* Scope::find(const std::string& name) {
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    if (const auto found = frame->find(name); found != frame->end()) return &found->second;
  }
  return nullptr;
}

void Scope::spend(int64_t weight) {
  constexpr int64_t kMostSpent = 16 * kMostWeight;
  poll_caller();
  if ((spent += weight) > kMostSpent) bad_input("it takes more work than the limit allows");
}

Expression parse_expression(Lexemes& lexemes, bool takes_if) {
  ExpressionParser parser(lexemes);
  return takes_if ? parser.conditional() : parser.logical(true);
}

}  // namespace tg::language::jinja
