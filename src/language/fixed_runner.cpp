#include "language/fixed_runner.hpp"

#include <cmath>
#include <cstring>
#include <utility>

#include "base/poll.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/rules.hpp"

namespace tg::language {
namespace {

std::vector<Tensor> rotation_of(std::span<const float> frequencies, int64_t count, int64_t first,
                                int64_t head_size) {
  const int64_t pairs = std::ssize(frequencies);
  ops::expect_range("count of rotary pairs", pairs, 1, head_size / 2);
  std::vector<float> cosines(count * head_size, 1), sines(count * head_size);
  for (int64_t token = 0; token < count; ++token) {
    for (int64_t pair = 0, at = token * head_size; pair < pairs; ++pair, ++at) {
      const float angle = static_cast<float>(first + token) * frequencies[pair];
      cosines[at] = cosines[at + pairs] = std::cos(angle);
      sines[at + pairs] = std::sin(angle);
      sines[at] = -sines[at + pairs];
    }
  }
  const Shape shape{count, 1, head_size};
  return {Tensor::from_floats(shape, cosines), Tensor::from_floats(shape, sines)};
}

/// Copies the first `count` new tokens into the cache, in which positions lie along `axis`.
void extend_cache(const Tensor& cache, const Tensor& fresh, int axis, int64_t first,
                  int64_t count) {
  const int64_t step = stride_of(cache.type.shape, axis) * byte_width(cache.type.dtype);
  const int64_t from_row = fresh.type.shape[axis] * step, to_row = cache.type.shape[axis] * step;
  for (int64_t row = 0; row * from_row < fresh.type.bytes(); ++row)
    std::memcpy(cache.storage->data() + row * to_row + first * step,
                fresh.storage->data() + row * from_row, count * step);
}

/// Keys and values take turns in the cache.
int position_axis(size_t index) { return index % 2 == 0 ? 2 : 1; }

}  // namespace

Decoder host_part(const Decoder& decoder) {
  Decoder host = decoder;
  std::erase_if(host.tensors, [](const auto& entry) {
    const std::string& name = entry.first;
    return !name.starts_with("embedding") && name != "positions" && name != "frequencies";
  });
  return host;
}

std::vector<Tensor> fixed_inputs(const Decoder& host, std::span<const Token> tokens, int64_t count,
                                 int64_t first, int64_t positions, int64_t head_size) {
  const int64_t given = std::ssize(tokens);
  const Tensor looked_up = evaluate(
      graph_of(host, {given, 0, Span::Result::Embeddings}),
      std::vector{Tensor::from_ints({DType::I32, {1, given}}, Shape(tokens.begin(), tokens.end())),
                  Tensor::from_ints({DType::I32, {1}}, {&first, 1})})[0];
  std::vector<float> embeddings, mask;
  for (int64_t token = 0; token < count; ++token) {
    std::ranges::copy(
        looked_up.as<float>().subspan(std::min(token, given - 1) * host.width(), host.width()),
        std::back_inserter(embeddings));
    for (int64_t i = 0; i < positions + count; ++i)
      mask.push_back(i < first || (i >= positions && i <= positions + token) ? 0 : kHidden);
  }
  std::vector<Tensor> inputs{Tensor::from_floats({count, host.width()}, embeddings),
                             Tensor::from_floats({count, positions + count}, mask)};
  if (host.has("frequencies"))
    std::ranges::copy(rotation_of(host.at("frequencies").reals(), count, first, head_size),
                      std::back_inserter(inputs));
  return inputs;
}

FixedRunner::FixedRunner(Decoder host, int64_t positions, cpu::Executor decode, MakeExecutor prompt)
    : Runner(positions),
      host_(std::move(host)),
      first_cached_(host_.has("frequencies") ? 4 : 2),
      decode_(std::move(decode)),
      make_prompt_(std::move(prompt)) {
  const Graph& graph = decode_.graph();
  for (size_t i = first_cached_; i < graph.inputs.size(); ++i)
    cache_.push_back(Tensor::zeros(graph.type(graph.inputs[i])));
  check(graph, true);
  vocabulary_ = graph.type(graph.outputs[0]).shape[1];
  ops::expect_range("vocabulary", vocabulary_, 1, host_.at("embedding").type.shape[0]);
}

void FixedRunner::check(const Graph& graph, bool has_logits) const {
  const std::vector<TensorType> in = graph.types(graph.inputs), out = graph.types(graph.outputs);
  bool fits = std::ssize(cache_) == 2 * host_.layers &&
              in.size() == first_cached_ + cache_.size() &&
              out.size() == has_logits + cache_.size() && in[0].rank() == 2 && in[0].shape[0] > 0 &&
              (!has_logits || (out[0].rank() == 2 && out[0].shape[0] == in[0].shape[0]));
  for (size_t i = 0; fits && i < cache_.size(); ++i) {
    TensorType type = cache_[i].type;
    fits = type.rank() == 3 && type == in[first_cached_ + i] && type.elements() > 0 &&
           std::exchange(type.shape[position_axis(i)], in[0].shape[0]) == host_.most_positions &&
           type == out[has_logits + i];
  }
  if (!fits) bad_input("its graphs' inputs and outputs are not those of a decoder");
}

Tensor FixedRunner::run(cpu::Executor& executor, std::span<const Token>& tokens) {
  poll_caller();
  const Graph& graph = executor.graph();
  const int64_t room = graph.type(graph.inputs[0]).shape[0];
  const int64_t count = std::min(std::ssize(tokens), room);
  TG_ASSERT(count > 0 && length_ + count <= positions_);
  // A hidden position still gets the least share that an integer softmax has. So that results do
  // not depend on an earlier text, what lies there must be zeros.
  for (size_t i = 0; i < cache_.size() && filled_ > length_; ++i)
    extend_cache(cache_[i], Tensor::zeros(cache_[i].type), position_axis(i), length_,
                 filled_ - length_);
  std::vector<Tensor> inputs = fixed_inputs(host_, tokens.first(count), room, length_,
                                            host_.most_positions, cache_[0].type.shape[1]);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor stored = Tensor::zeros(graph.type(graph.inputs[i]));
    if (stored.type.shape != inputs[i].type.shape ||
        !(stored.type.quant || is_float(stored.type.dtype)))
      bad_input("its graphs' input {} is {}", i, describe(stored.type));
    ops::store_reals(inputs[i].as<float>(), stored);
    inputs[i] = stored;
  }
  inputs.insert(inputs.end(), cache_.begin(), cache_.end());
  const std::vector<Tensor> outputs = executor.run(inputs);
  for (size_t i = 0; i < cache_.size(); ++i)
    extend_cache(cache_[i], outputs[outputs.size() - cache_.size() + i], position_axis(i), length_,
                 count);
  filled_ = length_ += count;
  tokens = tokens.subspan(count);
  return outputs[0];
}

std::span<const float> FixedRunner::append(std::span<const Token> tokens) {
  if (make_prompt_ && tokens.size() > 1) {
    if (!prompt_) {
      cpu::Executor made = make_prompt_();
      check(made.graph(), false);
      prompt_.emplace(std::move(made));
    }
    for (std::span leading = tokens.first(tokens.size() - 1); !leading.empty();)
      run(*prompt_, leading);
    tokens = tokens.last(1);
  }
  std::span<const float> last;
  score(tokens, [&](std::span<const float> logits) { last = logits; });
  return last;
}

void FixedRunner::score(std::span<const Token> tokens, FunctionRef<std::span<const float>> take) {
  while (!tokens.empty()) {
    const int64_t first = length_;
    logits_ = run(decode_, tokens).reals();
    for (int64_t i = 0; i < length_ - first; ++i)
      take(std::span(logits_).subspan(i * vocabulary_, vocabulary_));
  }
}

}  // namespace tg::language
