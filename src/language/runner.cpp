#include "language/runner.hpp"

#include "base/error.hpp"
#include "base/poll.hpp"

namespace tg::language {
namespace {

template <class T>
std::span<uint8_t> memory_of(std::span<T> numbers) {
  return {reinterpret_cast<uint8_t*>(const_cast<std::remove_const_t<T>*>(numbers.data())),
          numbers.size_bytes()};
}

}  // namespace

HostRunner::HostRunner(const Decoder& decoder, int64_t positions, ThreadPool& pool, int64_t batch)
    : HostRunner([decoder](const Span& span) { return graph_of(decoder, span); }, positions, pool,
                 batch) {}

HostRunner::HostRunner(std::function<Graph(const Span&)> graph, int64_t positions, ThreadPool& pool,
                       int64_t batch)
    : Runner(positions),
      graph_(std::move(graph)),
      batch_(batch),
      workspace_(std::make_shared<cpu::Workspace>(pool, /*shares=*/true)) {
  const Graph& first = executor(1, Span::Result::LastLogits).graph();
  vocabulary_ = first.type(first.outputs[0]).elements() / batch;
}

cpu::Executor& HostRunner::executor(int64_t tokens, Span::Result result) {
  const std::pair key(tokens, result);
  if (const auto found = executors_.find(key); found != executors_.end()) return found->second;
  // Other counts than these two come once for each prompt.
  std::erase_if(executors_, [](const auto& entry) {
    return entry.first.first != 1 && entry.first.first != kMostTokens;
  });
  return executors_.try_emplace(key, graph_({tokens, positions_, result, batch_}), workspace_)
      .first->second;
}

std::span<const float> HostRunner::run(std::span<const Token> tokens, Span::Result result) {
  poll_caller();
  const int64_t count = std::ssize(tokens) / batch_;
  TG_ASSERT(count > 0 && length_ + count <= positions_);
  logits_.resize(batch_ * (result == Span::Result::AllLogits ? count : 1) * vocabulary_);
  const auto position = static_cast<int32_t>(length_);
  const std::span<uint8_t> inputs[] = {memory_of(tokens), memory_of(std::span(&position, 1))};
  const std::span<uint8_t> outputs[] = {memory_of(std::span(logits_))};
  executor(count, result).run_into(inputs, outputs);
  length_ += count;
  return logits_;
}

std::span<const float> HostRunner::append(std::span<const Token> tokens) {
  for (; batch_ == 1 && std::ssize(tokens) > kMostTokens; tokens = tokens.subspan(kMostTokens))
    run(tokens.first(kMostTokens), Span::Result::LastLogits);
  return run(tokens, Span::Result::LastLogits);
}

void HostRunner::score(std::span<const Token> tokens, FunctionRef<std::span<const float>> take) {
  while (!tokens.empty()) {
    const int64_t count = std::min(std::ssize(tokens), kMostTokens);
    const std::span<const float> all = run(tokens.first(count), Span::Result::AllLogits);
    for (int64_t i = 0; i < count; ++i) take(all.subspan(i * vocabulary_, vocabulary_));
    tokens = tokens.subspan(count);
  }
}

}  // namespace tg::language
