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
  /// Without groups each row has one positive scale, as an NPU needs, and the head has 8 bits.
  std::optional<int64_t> group;
  bool is_plain = false;  ///< Weights are rounded to the nearest, and no text is needed.
};

/// Refuses, as bad input, a scheme that blocks cannot hold.
void check_scheme(const WeightScheme& scheme);

/// Windows of tokens [1, length] to calibrate on. Those of a long text are spread over it, and the
/// model adds to a short one by writing more itself.
std::vector<Tensor> calibration_windows(const language::Decoder& decoder,
                                        std::span<const language::Token> text,
                                        const LanguageWork& work);

/// Gives a float model's decoder integer weights. The embedding and the head get at least 6 bits.
language::Decoder quantise_weights(const language::Decoder& decoder, std::vector<Tensor> windows,
                                   const WeightScheme& scheme, const LanguageWork& work);

}  // namespace tg::quant
