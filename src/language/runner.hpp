#pragma once

#include "cpu/executor.hpp"
#include "language/decoder.hpp"

namespace tg::language {

using Token = int32_t;

/// Runs a model on sequences of equal length, which grow by some tokens at a time.
class Runner {
 public:
  /// A longer run of tokens is computed in pieces of this many.
  static constexpr int64_t kMostTokens = 120;

  Runner(const Runner&) = delete;
  virtual ~Runner() = default;

  int64_t positions() const { return positions_; }
  int64_t vocabulary() const { return vocabulary_; }
  int64_t length() const { return length_; }
  /// Forgets the tokens from `length` on.
  void truncate(int64_t length) { length_ = std::min(length_, length); }

  /// Appends at least one token to each sequence, and only one if there are several sequences. It
  /// gives the logits that follow each sequence, which stay until the next call.
  virtual std::span<const float> append(std::span<const Token> tokens) = 0;
  /// Appends tokens to the only sequence, and shows `take` the logits that follow each.
  virtual void score(std::span<const Token> tokens, FunctionRef<std::span<const float>> take) = 0;

 protected:
  explicit Runner(int64_t positions) : positions_(positions) {}

  int64_t positions_;
  int64_t vocabulary_ = 0;
  int64_t length_ = 0;
};

/// Runs graphs as graph_of() gives them, on the CPU. Those for all counts of tokens share the
/// weights and the key-value cache.
class HostRunner final : public Runner {
 public:
  /// `pool` must outlive the runner. The cache takes memory only for the positions in use.
  HostRunner(std::function<Graph(const Span&)> graph, int64_t positions, ThreadPool& pool,
             int64_t batch = 1);
  HostRunner(const Decoder& decoder, int64_t positions, ThreadPool& pool, int64_t batch = 1);

  std::span<const float> append(std::span<const Token> tokens) override;
  void score(std::span<const Token> tokens, FunctionRef<std::span<const float>> take) override;

 private:
  std::span<const float> run(std::span<const Token> tokens, Span::Result result);
  cpu::Executor& executor(int64_t tokens, Span::Result result);

  std::function<Graph(const Span&)> graph_;
  int64_t batch_;
  std::shared_ptr<cpu::Workspace> workspace_;
  std::map<std::pair<int64_t, Span::Result>, cpu::Executor> executors_;
  std::vector<float> logits_;
};

}  // namespace tg::language
