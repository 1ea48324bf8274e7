#pragma once

#include "quant/language/weights.hpp"
#include "tensorglass/results.hpp"

namespace tg::quant {

using tensorglass::LanguageQuality;

/// No more tokens of a text than this are judged.
inline constexpr int64_t kMostJudgedTokens = 4096;

/// How far a model's predictions are from the float model's, over a text of at least two tokens.
/// Models with different vocabularies are bad input.
LanguageQuality judge_language(const language::Model& source, const language::Model& other,
                               std::span<const language::Token> text, const LanguageWork& work);

/// Adds what each layer and each kind of matrix loses when only it is quantised. The two decoders
/// must have the same layers, or they are bad input.
void find_losses(const language::Decoder& source, const language::Decoder& quantised,
                 std::span<const language::Token> text, const LanguageWork& work,
                 LanguageQuality& quality);

}  // namespace tg::quant
