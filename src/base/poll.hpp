#pragma once

namespace tg {

/// Lets this thread's tensorglass::Polling, if it has one, end the work by throwing. Every loop of
/// a ThreadPool calls it, so only long work without one needs to.
void poll_caller();

}  // namespace tg
