#include "devices/simulated/job_queue.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace tg::runtime {
namespace {

/// A client can save up its share of this time, and owe no more than its last job.
constexpr double kCreditWindow = 100e6;

double credit(const Client& client, Nanoseconds now) {
  const double share = client.claim.reserved_share;
  return std::min(client.credit + share * static_cast<double>(now - client.credited_at),
                  share * kCreditWindow);
}

}  // namespace

void JobQueue::admit(Client& client, Nanoseconds now) {
  constexpr double kRounding = 1e-9;
  const auto [priority, share] = client.claim;
  if (priority < 0 || priority > Claim::kHighestPriority)
    bad_input("a priority is from 0 to {}, and not {}", Claim::kHighestPriority, priority);
  if (!(share >= 0 && share <= 1)) bad_input("a reserved share is from 0 to 1, and not {}", share);
  if (const double left = 1 - kUnreservedShare - reserved_share_; share > left + kRounding) {
    fault("{:.0f}% of the NPU cannot be reserved: {:.0f}% is left, since {:.0f}% is never reserved",
          100 * share, 100 * std::max(left, 0.0), 100 * kUnreservedShare);
  }
  reserved_share_ += share;
  reservations_ += share > 0;
  client.credit = share * kCreditWindow;
  client.credited_at = now;
}

void JobQueue::dismiss(const Client& client) {
  reserved_share_ -= client.claim.reserved_share;
  reservations_ -= client.claim.reserved_share > 0;
}

Job* JobQueue::pop(Nanoseconds now) {
  const auto rank = [&](const Job* job) {
    const double age = aging_ms_ > 0 ? to_ms(now - job->result.submitted) / aging_ms_ : 0;
    return std::pair(credit(*job->client, now) > 0, job->client->claim.priority + age);
  };
  const auto best = std::ranges::max_element(waiting_, {}, rank);
  if (best == waiting_.end()) return nullptr;
  Job* job = *best;
  waiting_.erase(best);
  return job;
}

void JobQueue::charge(Client& client, Nanoseconds start, Nanoseconds end) {
  const auto time = static_cast<double>(end - start);
  // What it takes beyond its share, by its priority, is not held against it later.
  client.credit = std::max(credit(client, start), 0.0) - time * (1 - client.claim.reserved_share);
  client.credited_at = end;
  client.use.add(start, end);
  use_.add(start, end);
}

double JobQueue::share_of_others(const Client& client, Nanoseconds now) const {
  return std::clamp(use_.share(now) - client.use.share(now), 0.0, 1.0);
}

}  // namespace tg::runtime
