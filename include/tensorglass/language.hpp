#pragma once

#include <memory>
#include <span>

#include "tensorglass/tensorglass.hpp"

#pragma GCC visibility push(default)

/// Language models. docs/guides/language.md is the guide.
namespace tensorglass {

struct Message {
  std::string role;  ///< "system", "user" or "assistant".
  std::string content;
};

/// A model that writes one text at a time. It keeps its key-value cache from each text to the next,
/// so that a conversation's earlier turns are not computed again. Calls from several threads take
/// turns.
class LanguageModel {
 public:
  /// `path` is a Hugging Face folder, the folder of an onnxruntime-genai export, a GGUF file or a
  /// package. Of the options, only `threads` and `context` apply.
  explicit LanguageModel(const std::string& path, const Options& options = {});
  LanguageModel(LanguageModel&&) noexcept;
  LanguageModel& operator=(LanguageModel&&) noexcept;
  ~LanguageModel();

  /// The most tokens that a prompt and its continuation can have together.
  int64_t context() const;
  int64_t vocabulary() const;

  /// The tokens of a prompt, with any that the model expects around it.
  std::vector<int32_t> encode(const std::string& text) const;
  /// Special tokens are left out.
  std::string decode(std::span<const int32_t> tokens) const;
  /// The prompt that the model's chat template makes of a conversation.
  std::string chat_prompt(const std::vector<Message>& messages) const;

  /// These two functions read a prompt, and end any text before it.
  void start(const std::string& prompt, const Generating& how = {});
  void start(const std::vector<Message>& messages, const Generating& how = {});
  /// Computes a token, and gives the text that has become final with it, which is UTF-8 and may be
  /// empty. It gives nothing once the text has ended.
  std::optional<std::string> next();
  /// The present text so far, or the last one.
  Generation generation() const;

  /// The logits after each of `tokens`, a row of vocabulary() for each. It ends any text.
  std::vector<float> logits(std::span<const int32_t> tokens);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

/// Continues `prompt`. If there is a `show`, it gets the text piece by piece in place of the
/// report, and the speeds are a note. Either has control characters escaped, for a terminal; the
/// JSON and the Generation have the exact text.
Report generate(const std::string& path, const std::string& prompt, const Options& options = {},
                const std::function<void(const std::string&)>& show = {});

/// Whether the commands take this path for a language model: a folder, a GGUF file, or a package
/// from quantize().
bool is_language_model(const std::string& path);

/// The text of a file as editors save one, for a prompt.
std::string read_prompt(const std::string& path);

}  // namespace tensorglass

#pragma GCC visibility pop
