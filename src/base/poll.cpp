#include "base/poll.hpp"

#include <utility>

#include "tensorglass/polling.hpp"

namespace {

thread_local const std::function<void()>* current = nullptr;

}  // namespace

void tg::poll_caller() {
  if (current && *current) (*current)();
}

tensorglass::Polling::Polling(std::function<void()> poll)
    : poll_(std::move(poll)), outer_(std::exchange(current, &poll_)) {}

tensorglass::Polling::~Polling() { current = outer_; }
