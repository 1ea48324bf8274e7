#include "quant/calibrate/playback.hpp"

#include <utility>

#include "base/poll.hpp"
#include "graph/state.hpp"

namespace tg::quant {

Playback::Playback(cpu::Executor& executor, const Samples& samples)
    : executor_(executor),
      samples_(samples),
      carries_state_(samples.are_steps() && has_state(executor.graph())) {}

std::vector<Tensor> Playback::run(int64_t index, const cpu::Observer& observer) {
  const int64_t row = samples_.row(index);
  const int64_t first =
      carries_state_ ? std::max(samples_.first_row(index), row - kLeastLead) : row;
  bool continues = carries_state_ && last_row_ >= first && last_row_ < row;
  for (int64_t lead = continues ? last_row_ + 1 : first; lead < row; ++lead) {
    poll_caller();
    executor_.keep_state(std::exchange(continues, true));
    executor_.run(samples_.at_row(lead));
  }
  executor_.keep_state(continues);
  last_row_ = row;
  return executor_.run(samples_.at(index), observer);
}

}  // namespace tg::quant
