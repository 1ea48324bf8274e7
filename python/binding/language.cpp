#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "results.hpp"
#include "tensorglass/language.hpp"

namespace tensorglass::python {
namespace {

using Conversation = std::vector<std::pair<std::string, std::string>>;

std::vector<Message> messages_of(const Conversation& conversation) {
  std::vector<Message> messages;
  for (const auto& [role, content] : conversation) messages.push_back({role, content});
  return messages;
}

void open_language_model(LanguageModel* model, const nb::str& file, const nb::dict& given) {
  const std::string path = from_str(file);
  const Options options = options_from(given);
  new (model) LanguageModel(interruptibly([&] { return LanguageModel(path, options); }));
}

nb::object logits_of(LanguageModel& model, const std::vector<int32_t>& tokens) {
  const auto all = std::make_shared<const std::vector<float>>(
      interruptibly([&] { return model.logits(tokens); }));
  return to_numpy({"", "float32", {std::ssize(tokens), model.vocabulary()}, all->data(), all});
}

}  // namespace

void add_language_models(nb::module_& module) {
  module.def("generate", [](const nb::str& file, const std::string& prompt, const nb::dict& given) {
    const std::string path = from_str(file);
    const Options options = options_from(given);
    return to_python(interruptibly([&] { return generate(path, prompt, options); }));
  });
  nb::class_<LanguageModel>(module, "LanguageModel")
      .def("__init__", open_language_model)
      .def("context", &LanguageModel::context)
      .def("encode",
           [](LanguageModel& model, const std::string& text) {
             return interruptibly([&] { return model.encode(text); });
           })
      .def("decode", [](LanguageModel& model,
                        const std::vector<int32_t>& tokens) { return model.decode(tokens); })
      .def("chat_prompt",
           [](LanguageModel& model, const Conversation& all) {
             return interruptibly([&] { return model.chat_prompt(messages_of(all)); });
           })
      .def("start",
           [](LanguageModel& model, const std::string& prompt, const nb::dict& given) {
             const Generating how = options_from(given).generating;
             interruptibly([&] { model.start(prompt, how); });
           })
      .def("start_chat",
           [](LanguageModel& model, const Conversation& all, const nb::dict& given) {
             const Generating how = options_from(given).generating;
             interruptibly([&] { model.start(messages_of(all), how); });
           })
      .def("next",
           [](LanguageModel& model) {
             const std::optional<std::string> text = interruptibly([&] { return model.next(); });
             return text ? nb::object(to_str(*text)) : nb::none();
           })
      .def("generation",
           [](LanguageModel& model) {
             return to_python(interruptibly([&] { return model.generation(); }));
           })
      .def("logits", logits_of);
}

}  // namespace tensorglass::python
