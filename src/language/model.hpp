#pragma once

#include <functional>

#include "language/decoder.hpp"

namespace tg::language {

using Token = int32_t;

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
  /// An ONNX export has no decoder, but only its graphs.
  std::optional<Decoder> decoder;
  /// Gives graphs as graph_of() does. An export takes only a Span for logits of one sequence.
  std::function<Graph(const Span&)> graph;
};

/// Refuses, as bad input, a decoder whose parts do not fit together.
Model model_of(Decoder decoder, TextSetup text);

}  // namespace tg::language
