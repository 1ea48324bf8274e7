#include <map>

#include "api/sessions/c_calls.hpp"
#include "base/text.hpp"
#include "tensorglass/language.h"
#include "tensorglass/language.hpp"

// NOLINTNEXTLINE(readability-identifier-naming): C's name
struct tg_language_model {
  tensorglass::LanguageModel model;
  std::optional<std::string> text;
};

namespace {

using tg::api::guarded;
using tg::api::required;

tensorglass::Options options_or_defaults(const tg_options* options) {
  return options ? options->options : tensorglass::Options();
}

}  // namespace

tg_status tg_language_open(const char* path, const tg_options* options, tg_language_model** model) {
  return guarded([&] {
    tg_language_model*& result = required(model, "model") = nullptr;
    result = new tg_language_model{
        tensorglass::LanguageModel(&required(path, "path"), options_or_defaults(options))};
  });
}

void tg_language_close(tg_language_model* model) { delete model; }

tg_status tg_language_start(tg_language_model* model, const char* prompt,
                            const tg_options* options) {
  return guarded([&] {
    required(model, "model")
        .model.start(std::string(&required(prompt, "prompt")),
                     options_or_defaults(options).generating);
  });
}

tg_status tg_language_start_chat(tg_language_model* model, const tg_message* messages, size_t count,
                                 const tg_options* options) {
  return guarded([&] {
    std::vector<tensorglass::Message> all;
    for (const tg_message& message : std::span(&required(messages, "messages"), count))
      all.push_back({&required(message.role, "role"), &required(message.content, "content")});
    required(model, "model").model.start(all, options_or_defaults(options).generating);
  });
}

tg_status tg_language_next(tg_language_model* model, tg_text* text) {
  return guarded([&] {
    tg_text& result = required(text, "text") = {};
    tg_language_model& own = required(model, "model");
    if ((own.text = own.model.next())) result = {own.text->c_str(), own.text->size()};
  });
}

tg_status tg_language_figure(const tg_language_model* model, const char* name, double* value) {
  return guarded([&] {
    const tensorglass::Generation last = required(model, "model").model.generation();
    const std::map<std::string, double> figures{
        {"tokens", last.tokens.size()},
        {"prompt_tokens", last.prompt_tokens},
        {"cached_prompt_tokens", last.cached_prompt_tokens},
        {"first_token_ms", last.first_token_ms},
        {"prompt_tokens_per_second", last.prompt_tokens_per_second},
        {"tokens_per_second", last.tokens_per_second}};
    if (!figures.contains(&required(name, "name")))
      tg::bad_input("a text has no figure {}", tg::quote(name));
    required(value, "value") = figures.at(name);
  });
}
