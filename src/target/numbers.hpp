#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/fixed_point.hpp"

// The numbers that a target computes with: the [quantisation] table of its file.
namespace tg {

/// What a layer reads and writes, from the coarsest up. Integer layers have integer weights.
enum class Precision : uint8_t { Int8, Uint8, Int16, BFloat16, Float16, Float32 };
/// How many weights share a scale. A group is a run of one filter's input channels.
enum class Granularity : uint8_t { PerChannel, PerTensor, PerGroup };
/// Of activations; weights have no zero point. PowerOfTwo is symmetric, and binds weights too.
enum class Scales : uint8_t { Asymmetric, Symmetric, PowerOfTwo };

inline bool is_integer(Precision precision) { return precision <= Precision::Int16; }

/// How the products of an 8-bit layer become its result. The defaults are TFLite's.
struct Arithmetic {
  Rounding rounding = Rounding::Double;
  /// It starts from the bias, and saturates.
  int accumulator_bits = 32;
  /// If not 0, this many products at a time are first added in a saturating partial sum.
  int64_t partial_sum_depth = 0;
  int partial_sum_bits = 32;
  /// The multipliers see an input as a number from 0 to 255, and its zero point is in the bias.
  bool unsigned_inputs = false;

  bool can_saturate() const { return accumulator_bits < 32 || partial_sum_depth > 0; }
  bool operator==(const Arithmetic&) const = default;
};

inline constexpr int kFewestWeightBits = 2;

/// The first of each list is the default. Float32 is always possible, on the CPU.
struct Numbers {
  std::vector<Precision> activations{Precision::Int8, Precision::Uint8, Precision::Int16,
                                     Precision::BFloat16, Precision::Float16};
  std::vector<Granularity> weights{Granularity::PerChannel, Granularity::PerTensor,
                                   Granularity::PerGroup};
  std::vector<Scales> scales{Scales::Asymmetric, Scales::Symmetric, Scales::PowerOfTwo};
  /// The most; fewer always fit.
  int weight_bits = 8;
  Arithmetic arithmetic;
  /// The NPU computes a LayerNorm in one piece, in floats.
  bool has_layer_norm = false;
  /// The NPU computes any normalisation in one piece, in integers.
  bool has_normalise = false;

  bool offers(Precision precision) const;
};

/// The words of files and flags, in the order of the enumerators. The argument picks the type.
std::vector<std::string> words_of(Precision);
std::vector<std::string> words_of(Granularity);
std::vector<std::string> words_of(Scales);
std::vector<std::string> words_of(Rounding);

/// Where `word` is in `words`. Another word is bad input, with a message that starts with `what`.
size_t index_of_word(std::string_view what, std::string_view word,
                     const std::vector<std::string>& words);

template <class Enum>
std::string word_for(Enum value) {
  return words_of(value)[static_cast<size_t>(value)];
}

template <class Enum>
Enum from_word(std::string_view what, std::string_view word) {
  return static_cast<Enum>(index_of_word(what, word, words_of(Enum{})));
}

class Section;
struct Npu;

/// `npu` is null for a target without one.
Numbers read_numbers(std::optional<Section> section, const Npu* npu);

}  // namespace tg
