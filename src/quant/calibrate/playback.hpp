#pragma once

#include "cpu/executor.hpp"
#include "data/samples/samples.hpp"

namespace tg::quant {

/// Runs samples one at a time. A sample that is a step of a sequence starts from the state that the
/// steps before it leave, also if a subset lacks those. Ascending order repeats no work.
class Playback {
 public:
  /// A step sees at least this many of those before it, or all. Without a limit, a few samples of a
  /// long recording would cost as much as all of it.
  static constexpr int64_t kLeastLead = 1024;

  /// Both must outlive the playback, and nothing else may run the executor meanwhile.
  Playback(cpu::Executor& executor, const Samples& samples);

  std::vector<Tensor> run(int64_t index, const cpu::Observer& observer = {});

 private:
  cpu::Executor& executor_;
  const Samples& samples_;
  bool carries_state_;
  int64_t last_row_ = -1;
};

}  // namespace tg::quant
