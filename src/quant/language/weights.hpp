#pragma once

#include "base/thread_pool.hpp"
#include "language/model.hpp"

namespace tg::quant {

/// What work on a language model runs on, and tells of its progress.
struct LanguageWork {
  ThreadPool& pool;
  std::function<void(const std::string& step, int64_t done, int64_t total)> progress;
};

struct WeightScheme {
  int64_t bits = 4;
  int64_t group = 32;
  bool is_plain = false;  ///< Weights are rounded to the nearest, and no text is needed.
};

/// Gives a float model's decoder integer weights. It calibrates on `text` and, if that is short, on
/// further text that the model writes itself. The embedding and the head get at least 6 bits.
/// A scheme that blocks cannot hold is bad input.
language::Decoder quantise_weights(const language::Decoder& decoder,
                                   std::span<const language::Token> text,
                                   const WeightScheme& scheme, const LanguageWork& work);

}  // namespace tg::quant
