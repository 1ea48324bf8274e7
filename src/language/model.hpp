#pragma once

#include <functional>

#include "language/runner.hpp"

namespace tg::language {

/// What turns a model's text into tokens and back, and what frames it.
struct TextSetup {
  std::string tokenizer;      ///< The text of a tokenizer.json.
  std::string chat_template;  ///< A Jinja template, or nothing.
  /// These two are what the template calls `bos_token` and `eos_token`.
  std::string begin_text, end_text;
  std::vector<Token> stop_tokens;
};

/// A language model, as a file or a folder has it.
struct Model {
  TextSetup text;
  int64_t most_positions = 0;
  /// An ONNX export and a compiled model have no decoder, but only their graphs.
  std::optional<Decoder> decoder;
  /// Gives a runner for one sequence. The pool must outlive it.
  std::function<std::unique_ptr<Runner>(int64_t positions, ThreadPool&)> runner;
  bool is_simulated = false;  ///< It runs on a simulated NPU.
};

/// Refuses, as bad input, a decoder whose parts do not fit together.
Model model_of(Decoder decoder, TextSetup text);

}  // namespace tg::language
