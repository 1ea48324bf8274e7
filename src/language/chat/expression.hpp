#pragma once

#include <functional>
#include <map>

#include "language/chat/lexer.hpp"
#include "language/chat/value.hpp"

namespace tg::language::jinja {

/// Counts a level of recursion for as long as it lives, and refuses too many.
class Nesting {
 public:
  explicit Nesting(int& depth);
  Nesting(const Nesting&) = delete;
  ~Nesting() { --depth_; }

 private:
  int& depth_;
};

/// The variables and the macros of a template that is being rendered, and what it has used up.
struct Scope {
  /// The innermost variable of that name, or null.
  Value* find(const std::string& name);
  /// Counts work against a limit, which thereby also bounds the memory.
  void spend(int64_t weight);

  std::vector<std::map<std::string, Value>> frames;
  std::map<std::string, std::function<Value(Scope&, const Arguments&)>> macros;
  int64_t spent = 0;
  int depth = 0;
};

using Expression = std::function<Value(Scope&)>;

/// Without `takes_if`, a following `if` is left unread, as a loop's filter needs.
Expression parse_expression(Lexemes& lexemes, bool takes_if = true);

}  // namespace tg::language::jinja
