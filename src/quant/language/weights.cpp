#include "quant/language/weights.hpp"

#include <numeric>

#include "base/math.hpp"
#include "base/text.hpp"
#include "language/runner.hpp"
#include "language/sampler.hpp"
#include "quant/language/rounding.hpp"

namespace tg::quant {
namespace {

using language::Decoder;
using language::Span;
using language::Token;

constexpr int64_t kWindowTokens = 240;
constexpr int64_t kWindows = 48;

/// Samples `count` texts from the model at once, each from a random first token.
std::vector<std::vector<Token>> own_texts(const Decoder& decoder, int64_t count, int64_t length,
                                          const LanguageWork& work) {
  std::vector<std::vector<Token>> texts(count);
  if (count == 0) return texts;
  language::HostRunner runner(decoder, length, work.pool, count);
  const int64_t vocabulary = runner.vocabulary();
  std::vector<language::Sampler> samplers;
  std::vector<Token> next;
  for (std::mt19937_64 random; std::ssize(next) < count;) {
    samplers.emplace_back(language::Sampling{.temperature = 1, .seed = random()});
    next.push_back(static_cast<Token>(random() % vocabulary));
  }
  for (int64_t position = 0; position < length; ++position) {
    const std::span<const float> logits = runner.append(next);
    work.pool.parallel_for(count, [&](int64_t i, int) {
      texts[i].push_back(next[i]);
      next[i] = samplers[i].pick(logits.subspan(i * vocabulary, vocabulary));
    });
    work.progress("Writing text to calibrate on", position + 1, length);
  }
  return texts;
}

/// Adds X'X. A few tokens, such as the first, have inputs that are many times larger than the rest.
/// They are scaled down, or the rounding would serve them alone.
void add_moments(const Tensor& inputs, Matrix& moments, ThreadPool& pool) {
  constexpr float kMostOverMedian = 4;
  Matrix x(inputs.type.shape[1], inputs.type.shape[2]);
  inputs.get_reals(x.numbers);
  std::vector<float> energies;
  for (int64_t row = 0; row < x.rows; ++row)
    energies.push_back(std::transform_reduce(x[row], x[row] + x.columns, x[row], 0.0F));
  if (!std::isfinite(std::reduce(energies.begin(), energies.end())))
    bad_input("the float model's activations are not finite");
  std::vector<float> sorted = energies;
  std::ranges::nth_element(sorted, sorted.begin() + x.rows / 2);
  const float most = kMostOverMedian * sorted[x.rows / 2];
  for (int64_t row = 0; row < x.rows; ++row) {
    if (energies[row] <= most) continue;
    for (float& number : std::span(x[row], x.columns)) number *= std::sqrt(most / energies[row]);
  }
  add_product(x.transposed(), x, moments, pool);
}

/// Takes `states` through one layer of the float model, and gives the moments of each MatrixGroup.
std::vector<Matrix> advance(const Decoder& decoder, int64_t layer, std::vector<Tensor>& states,
                            ThreadPool& pool) {
  const int64_t length = states[0].type.shape[1];
  cpu::Executor executor(graph_of(decoder, {length, length, Span::Result::Activations, 1, layer}),
                         pool);
  std::vector<Matrix> moments;
  for (Tensor& state : states) {
    const std::vector<Tensor> results =
        executor.run(std::vector{state, Tensor::zeros({DType::I32, {1}})});
    state = results[0];
    for (size_t i = 1; i < results.size(); ++i) {
      if (moments.size() < i)
        moments.emplace_back(results[i].type.shape[2], results[i].type.shape[2]);
      add_moments(results[i], moments[i - 1], pool);
    }
  }
  return moments;
}

/// A row that is also looked up needs to be right in every direction, and not only in those that
/// the head's inputs take.
void weigh_lookups(Matrix& moments) {
  constexpr float kShare = 0.1F;
  float trace = 0;
  for (int64_t i = 0; i < moments.rows; ++i) trace += moments[i][i];
  for (int64_t i = 0; i < moments.rows; ++i)
    moments[i][i] += kShare * trace / static_cast<float>(moments.rows);
}

}  // namespace

void check_scheme(const WeightScheme& scheme) {
  constexpr int64_t kWidestGroup = 256;
  if (scheme.bits != 4 && scheme.bits != 5 && scheme.bits != 6 && scheme.bits != 8)
    bad_input("a language model's weights have 4, 5, 6 or 8 bits, not {}", scheme.bits);
  if (const int64_t group = scheme.group.value_or(kWidestGroup);
      group < 16 || group > kWidestGroup || !std::has_single_bit(static_cast<uint64_t>(group)))
    bad_input("a language model's groups have 16, 32, 64, 128 or 256 weights, not {}", group);
}

std::vector<Tensor> calibration_windows(const Decoder& decoder, std::span<const Token> text,
                                        const LanguageWork& work) {
  const int64_t length = std::min(kWindowTokens, decoder.most_positions);
  const int64_t given = std::min(std::ssize(text) / length, kWindows);
  std::vector<std::vector<Token>> all = own_texts(decoder, kWindows - given, length, work);
  for (int64_t i = 0; i < given; ++i) {
    const std::span window = text.subspan(i * std::ssize(text) / given, length);
    all.emplace_back(window.begin(), window.end());
  }
  std::vector<Tensor> windows;
  for (const std::vector<Token>& tokens : all)
    std::ranges::copy(
        tokens, windows.emplace_back(Tensor::zeros({DType::I32, {1, length}})).as<Token>().begin());
  return windows;
}

Decoder quantise_weights(const Decoder& decoder, std::vector<Tensor> windows,
                         const WeightScheme& scheme, const LanguageWork& work) {
  const int64_t end_bits = scheme.group ? std::max<int64_t>(scheme.bits, 6) : 8;
  Decoder result = decoder;
  const auto round = [&](const BlockRounding& rounding, const std::string& name, int64_t bits) {
    const int64_t row = round_up(decoder.at(name).type.shape[1], kStepColumns);
    const BlockFormat format{integer_element(bits), scheme.group.value_or(row), !scheme.group};
    result.tensors[name] =
        in_context([&] { return quote(name); },
                   [&] { return rounding.round(decoder.at(name), format, work.pool); });
  };
  std::vector<Tensor> states = std::move(windows);
  for (int64_t layer = 0; layer <= decoder.layers; ++layer) {
    std::vector<Matrix> moments;
    if (!scheme.is_plain) moments = advance(decoder, layer, states, work.pool);
    for (size_t index = 0; const language::MatrixGroup& group : matrix_groups(decoder, layer)) {
      BlockRounding rounding;
      if (!scheme.is_plain) {
        std::vector<Tensor> matrices;
        for (const std::string& name : group) matrices.push_back(decoder.at(name));
        if (group[0] == "embedding") weigh_lookups(moments[index]);
        rounding = {std::move(moments[index++]), std::ssize(states) * states[0].type.shape[1],
                    matrices};
      }
      for (const std::string& name : group)
        round(rounding, name, layer < decoder.layers ? scheme.bits : end_bits);
      if (const std::vector<float>& balance = rounding.balance(); !balance.empty())
        result.tensors[group[0] + ".balance"] = Tensor::from_floats({std::ssize(balance)}, balance);
    }
    work.progress("Rounding the layers", layer + 1, decoder.layers + 1);
  }
  if (decoder.has("head")) round({}, "embedding", end_bits);
  return result;
}

}  // namespace tg::quant
