#include "target/numbers.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "target/constraints.hpp"
#include "target/section.hpp"
#include "target/target.hpp"

namespace tg {
namespace {

/// Replaces `offered` by the list under `key`, which may only leave out and reorder.
template <class Enum>
void narrow(Section& section, const std::string& key, std::vector<Enum>& offered) {
  if (!section.has(key)) return;
  std::vector<std::string> words;
  for (const Enum value : offered) words.push_back(word_for(value));
  offered.clear();
  for (const std::string& word : section.texts(key)) {
    if (std::ranges::count(words, word) == 0) {
      section.reject(key, fmt::format("names {}, which is none of: {}{}", quote(word),
                                      join(words, ", "), suggestion(word, words)));
    }
    offered.push_back(from_word<Enum>(key, word));
  }
  if (offered.empty()) section.reject(key, "must not be empty");
}

Arithmetic read_arithmetic(Section section) {
  Arithmetic arithmetic;
  const auto bits = [&](const char* key) { return static_cast<int>(section.integer(key, 12, 32)); };
  section.word("rounding", arithmetic.rounding);
  if (section.has("accumulator_bits")) arithmetic.accumulator_bits = bits("accumulator_bits");
  if (section.has("partial_sum_depth") || section.has("partial_sum_bits")) {
    arithmetic.partial_sum_depth = section.integer("partial_sum_depth", 1, 1 << 15);
    arithmetic.partial_sum_bits = bits("partial_sum_bits");
  }
  if (section.has("unsigned_inputs"))
    arithmetic.unsigned_inputs = section.boolean("unsigned_inputs");
  section.finish();
  return arithmetic;
}

bool computes_in(const Npu& npu, Precision precision) {
  return npu.peak_macs[precision == Precision::Int16      ? NumberType::Int16
                       : precision == Precision::Float16  ? NumberType::Float16
                       : precision == Precision::BFloat16 ? NumberType::BFloat16
                                                          : NumberType::Int8] > 0;
}

}  // namespace

bool Numbers::offers(Precision precision) const {
  return precision == Precision::Float32 || std::ranges::count(activations, precision) > 0;
}

std::vector<std::string> words_of(Precision) {
  return {"int8", "uint8", "int16", "bfloat16", "float16", "float32"};
}

std::vector<std::string> words_of(Granularity) {
  return {"per-channel", "per-tensor", "per-group"};
}

std::vector<std::string> words_of(Scales) { return {"asymmetric", "symmetric", "power-of-two"}; }

std::vector<std::string> words_of(Rounding) { return {"double", "half-up", "floor"}; }

size_t index_of_word(std::string_view what, std::string_view word,
                     const std::vector<std::string>& words) {
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) {
    bad_input("{} is {}, which is none of: {}{}", what, quote(word), join(words, ", "),
              suggestion(word, words));
  }
  return found - words.begin();
}

Numbers read_numbers(std::optional<Section> section, const Npu* npu) {
  Numbers numbers;
  if (npu) std::erase_if(numbers.activations, [&](Precision p) { return !computes_in(*npu, p); });
  numbers.has_layer_norm = npu && has_operator(*npu, "LayerNorm");
  numbers.has_normalise =
      npu && computes_in(*npu, Precision::Int16) && has_operator(*npu, "Normalise");
  if (!section) return numbers;
  narrow(*section, "activations", numbers.activations);
  narrow(*section, "weights", numbers.weights);
  narrow(*section, "scales", numbers.scales);
  if (section->has("weight_bits"))
    numbers.weight_bits = static_cast<int>(section->integer("weight_bits", kFewestWeightBits, 8));
  if (section->has("arithmetic")) {
    if (npu && !npu->has_own_arithmetic)
      section->reject("arithmetic", "is fixed by the NPU's instruction set");
    numbers.arithmetic = read_arithmetic(section->section("arithmetic"));
  }
  section->finish();
  return numbers;
}

}  // namespace tg
