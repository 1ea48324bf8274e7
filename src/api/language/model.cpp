#include <chrono>

#include "api/language/source.hpp"
#include "api/options/stage_options.hpp"
#include "api/options/user_call.hpp"
#include "base/fork.hpp"
#include "base/process.hpp"
#include "graph/ops/rules.hpp"
#include "language/chat/template.hpp"
#include "language/files/open.hpp"
#include "language/generator.hpp"
#include "report/language.hpp"
#include "tensorglass/language.hpp"

namespace tg::api {
namespace {

language::Sampling sampling_of(const tensorglass::Generating& how) {
  if (how.temperature.value_or(0) == 0 && (how.top_k || how.top_p || how.seed))
    bad_input("--top-k, --top-p and --seed have no effect here: they need a --temperature above 0");
  return {how.temperature.value_or(0), how.top_k.value_or(0), how.top_p.value_or(1),
          how.seed ? *how.seed : std::random_device()()};
}

}  // namespace
}  // namespace tg::api

namespace tensorglass {

using namespace tg;

struct LanguageModel::State {
  State(const std::string& file, const Options& options)
      : path(file),
        pool(api::checked_threads(options.threads)),
        model(api::open_language_model(path, pool)),
        tokenizer(naming_file(
            [&] { return language::Tokenizer(std::exchange(model.text.tokenizer, {})); })),
        runner(naming_file([&] { return model.runner(api::context_of(model, options), pool); })),
        generator(tokenizer, model.text.stop_tokens, *runner) {}

  template <class Body>
  std::invoke_result_t<Body> naming_file(const Body& body) const {
    return in_context([&] { return printable(path); }, body);
  }

  /// Runs `body` while no other thread uses the model.
  template <class Body>
  std::invoke_result_t<Body> in_turn(const Body& body) {
    const ForkGuard::Use use(forks);
    const std::lock_guard lock(mutex);
    return naming_file(body);
  }

  void start(const std::string& prompt, bool frames, const Generating& how) {
    const language::Sampling sampling = api::sampling_of(how);
    const std::vector<int32_t> tokens = tokenizer.encode(prompt, frames);
    in_turn([&] { generator.start(tokens, sampling, {how.max_tokens, how.stop}); });
  }

  std::string path;
  ThreadPool pool;
  language::Model model;
  language::Tokenizer tokenizer;
  std::unique_ptr<language::Runner> runner;
  language::Generator generator;
  ForkGuard forks;
  std::mutex mutex;
};

LanguageModel::LanguageModel(const std::string& path, const Options& options) {
  const api::UserCall call(api::Verb::Generate, options);
  state_ = std::make_unique<State>(path, options);
  if (state_->model.is_simulated && options.note)
    options.note("the NPU is simulated, so times are this computer's; `profile` gives the NPU's");
}

LanguageModel::LanguageModel(LanguageModel&&) noexcept = default;
LanguageModel& LanguageModel::operator=(LanguageModel&&) noexcept = default;
LanguageModel::~LanguageModel() = default;

int64_t LanguageModel::context() const { return state_->runner->positions(); }

int64_t LanguageModel::vocabulary() const { return state_->runner->vocabulary(); }

std::vector<int32_t> LanguageModel::encode(const std::string& text) const {
  return state_->tokenizer.encode(text);
}

std::string LanguageModel::decode(std::span<const int32_t> tokens) const {
  return state_->tokenizer.decode(tokens);
}

std::string LanguageModel::chat_prompt(const std::vector<Message>& messages) const {
  return state_->naming_file([&] { return language::chat_prompt(state_->model.text, messages); });
}

void LanguageModel::start(const std::string& prompt, const Generating& how) {
  if (how.chat) return start(std::vector<Message>{{"user", prompt}}, how);
  if (!how.system.empty()) bad_input("--system has no effect here: it needs --chat");
  state_->start(prompt, true, how);
}

void LanguageModel::start(const std::vector<Message>& messages, const Generating& how) {
  std::vector<Message> all = messages;
  if (!how.system.empty()) all.insert(all.begin(), {"system", how.system});
  for (Message& message : all) message.content = state_->tokenizer.escape(message.content);
  // The template spells out the tokens that frame the text.
  state_->start(chat_prompt(all), false, how);
}

std::optional<std::string> LanguageModel::next() {
  return state_->in_turn([&] { return state_->generator.next(); });
}

Generation LanguageModel::generation() const {
  return state_->in_turn([&] { return state_->generator.generation(); });
}

std::vector<float> LanguageModel::logits(std::span<const int32_t> tokens) {
  if (std::ssize(tokens) > context())
    bad_input("the context has room for {} tokens, not {}", context(), tokens.size());
  for (const int32_t token : tokens) ops::expect_range("token", token, 0, vocabulary() - 1);
  std::vector<float> all;
  all.reserve(tokens.size() * vocabulary());
  state_->in_turn([&] {
    state_->generator.forget();
    state_->runner->score(
        tokens, [&](std::span<const float> row) { all.insert(all.end(), row.begin(), row.end()); });
  });
  return all;
}

Report generate(const std::string& path, const std::string& prompt, const Options& options,
                const std::function<void(const std::string&)>& show) {
  const auto start = std::chrono::steady_clock::now();
  LanguageModel model(path, options);
  const std::chrono::duration<double, std::milli> opening =
      std::chrono::steady_clock::now() - start;
  model.start(prompt, options.generating);
  while (const std::optional<std::string> text = model.next()) {
    if (show) show(report::shown_text(*text));
  }
  const Generation generation = model.generation();
  if (show) show("\n");
  if (show && options.note) options.note(report::speed_text(generation));
  return report::generation_report(
      generation, {opening.count(), peak_memory_bytes(), api::checked_threads(options.threads)},
      !show);
}

bool is_language_model(const std::string& path) { return language::names_model(path); }

std::string read_prompt(const std::string& path) {
  const std::shared_ptr<const MappedFile> file =
      map_file(path, language::Tokenizer::kMostTextBytes);
  return in_context([&] { return printable(path); }, [&] { return decode_text(file->bytes()); });
}

}  // namespace tensorglass
