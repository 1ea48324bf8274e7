#pragma once

#include "base/error.hpp"
#include "language/chat/template.hpp"
#include "language/runner.hpp"
#include "language/text/tokenizer.hpp"

// What the fuzzers of language models share.
namespace tg::language {

/// Any error but an internal one is a right answer.
template <class Body>
int survives(const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
  }
  return 0;
}

inline void use_tokenizer(std::string_view json) {
  const Tokenizer tokenizer(json);
  tokenizer.decode(tokenizer.encode(" It's 12  caf\u00e9s\n\t<s> </s>\u6771\U0001F600 aaab"));
}

inline void use_template(const TextSetup& text) {
  const tensorglass::Message messages[] = {
      {"system", " Be brief. "}, {"user", "Caf\u00e9?"}, {"assistant", "Yes."}};
  chat_prompt(text, messages);
}

inline void use_model(const Model& model, ThreadPool& pool) {
  const auto runner = model.runner(std::min<int64_t>(model.most_positions, 4), pool);
  runner->append(std::vector<Token>(runner->positions()));
  use_tokenizer(model.text.tokenizer);
  use_template(model.text);
}

}  // namespace tg::language
