#include "devices/simulated/board.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "tensorglass/polling.hpp"

namespace tg::runtime {
namespace {

/// Threads have the host in turns of this length. One with a reserved share takes it at once, but
/// from none that has waited for the second of these.
constexpr Nanoseconds kHostSlice = 1'000'000;
constexpr Nanoseconds kHostPatience = 10 * kHostSlice;

}  // namespace

Board::Board(const Target& target, const DriverOptions& options, int threads,
             double ambient_celsius)
    : hardware_(target, options, threads, ambient_celsius) {}

Board::Seat::Seat(Board& board, Client& client) : board_(board), client_(client) {
  const std::lock_guard hardware(board.hardware_mutex_);
  const std::lock_guard lock(board.mutex_);
  board.hardware_.driver.queue().make_room(board.seats_.size() + 1);
  board.seats_.push_back(this);
}

Board::Seat::~Seat() {
  const std::lock_guard lock(board_.mutex_);
  std::erase(board_.seats_, this);
  board_.wake_one();
}

void Board::Seat::enter() {
  if (entries_++ > 0) return;
  const std::lock_guard lock(board_.mutex_);
  state_ = State::Working;
  now_ = board_.now_;
  board_.give_turn(*this);
}

void Board::Seat::leave() {
  if (--entries_ > 0) return;
  const std::lock_guard lock(board_.mutex_);
  state_ = State::Away;
  work_ = spent_ = 0;
  board_.wake_one();
}

void Board::Seat::spend(Nanoseconds duration) {
  // Simulated time has room for millions of stages this long.
  constexpr Nanoseconds kLongest = 600'000'000'000;
  if (duration <= 0) return;
  duration = std::min(duration, kLongest);
  spent_ += duration;
  const std::lock_guard lock(board_.mutex_);
  if (std::exchange(work_, work_ + duration) == 0) board_.wake_one();
}

Nanoseconds Board::Seat::wait_until(Nanoseconds time) {
  board_.wait(*this, time, nullptr);
  return now_;
}

void Board::Seat::run(Job& job) { board_.wait(*this, 0, &job); }

void Board::wait(Seat& seat, Nanoseconds until, Job* job) {
  TG_ASSERT(seat.entries_ > 0 && until < kNever);
  // This thread may compute another's job, which its own caller must not cut short.
  const tensorglass::Polling uninterrupted({});
  std::unique_lock lock(mutex_);
  seat.state_ = Seat::State::Waiting;
  seat.until_ = until;
  seat.job_ = job;
  seat.has_submitted_ = false;
  seat.spent_ = 0;
  while (seat.state_ == Seat::State::Waiting) {
    if (is_advancing_ || !can_advance()) {
      seat.woken_.wait(lock);
      continue;
    }
    is_advancing_ = true;
    lock.unlock();
    try {
      while (step(seat)) {
      }
    } catch (...) {
      // This thread gives up, and the others go on without its job.
      const std::lock_guard hardware(hardware_mutex_);
      lock.lock();
      is_advancing_ = false;
      seat.state_ = Seat::State::Working;
      if (job && seat.has_submitted_) hardware_.driver.abandon(*job, now_);
      throw;
    }
    lock.lock();
    is_advancing_ = false;
  }
  wake_one();
}

/// A thread that has no work left may yet ask for something at this very time.
bool Board::can_advance() const {
  return std::ranges::none_of(seats_, [](const Seat* seat) {
    return seat->state_ == Seat::State::Working && seat->work_ == 0;
  });
}

void Board::wake_one() {
  if (is_advancing_ || !can_advance()) return;
  const auto waiting = std::ranges::find(seats_, Seat::State::Waiting, &Seat::state_);
  if (waiting != seats_.end()) (*waiting)->woken_.notify_one();
}

/// Does what is due now, and then moves to the next time at which anything is. Returns whether
/// `own` should go on. The device computes without `mutex_`, so other threads' layers run
/// meanwhile.
bool Board::step(const Seat& own) {
  const std::lock_guard hardware(hardware_mutex_);
  auto& [pool, device, driver, script] = hardware_;
  std::unique_lock lock(mutex_);
  if (!can_advance()) return false;
  const Nanoseconds now = now_;
  for (Seat* seat : seats_) {
    if (seat->state_ == Seat::State::Waiting && seat->work_ == 0 && seat->job_ &&
        !std::exchange(seat->has_submitted_, true))
      driver.submit(*seat->job_, now);
  }
  lock.unlock();
  while (script && script->next_time() <= now) script->apply_next(device);
  driver.service(now);
  const Nanoseconds limit =
      std::min({device.next_event(), driver.wakes_at(), script ? script->next_time() : kNever});
  lock.lock();
  if (release_one()) return own.state_ == Seat::State::Waiting && can_advance();
  if (!can_advance()) return false;
  const Nanoseconds next = pass_time(limit);
  lock.unlock();
  device.advance_to(next);
  return true;
}

bool Board::release_one() {
  const auto ready = std::ranges::find_if(seats_, [&](const Seat* seat) {
    return seat->state_ == Seat::State::Waiting && seat->work_ == 0 &&
           (seat->job_ ? seat->has_submitted_ && seat->job_->result.has_ended
                       : now_ >= seat->until_);
  });
  if (ready == seats_.end()) return false;
  Seat& seat = **ready;
  seat.state_ = Seat::State::Working;
  seat.now_ = now_;
  seat.readings_ = hardware_.driver.readings(seat.client_, now_);
  give_turn(seat);
  seat.woken_.notify_one();
  return true;
}

void Board::give_turn(Seat& seat) {
  seat.turn_ = turns_++;
  seat.slice_ = kHostSlice;
  seat.urgent_at_ = now_ + (seat.client_.claim.reserved_share > 0 ? 0 : kHostPatience);
}

Board::Seat* Board::on_host() const {
  const auto rank = [&](const Seat* seat) {
    return std::tuple(seat->work_ == 0, now_ < seat->urgent_at_, seat->turn_);
  };
  Seat* first = *std::ranges::min_element(seats_, {}, rank);
  return first->work_ > 0 ? first : nullptr;
}

/// Moves to `limit`, or to what the host or a sleeper has before that.
Nanoseconds Board::pass_time(Nanoseconds limit) {
  for (const Seat* seat : seats_) {
    if (seat->work_ > 0 && seat->urgent_at_ > now_) limit = std::min(limit, seat->urgent_at_);
    if (seat->state_ != Seat::State::Waiting || seat->work_ > 0) continue;
    // A job that came while the driver was at work is submitted before time moves.
    limit = std::min(limit, !seat->job_ ? seat->until_ : seat->has_submitted_ ? kNever : now_);
  }
  if (Seat* seat = on_host()) {
    limit = std::min(limit, now_ + std::min(seat->work_, seat->slice_));
    seat->work_ -= limit - now_;
    seat->slice_ -= limit - now_;
    if (seat->slice_ == 0) give_turn(*seat);
  }
  // Or a thread would wait for ever.
  TG_ASSERT(limit < kNever);
  return now_ = limit;
}

}  // namespace tg::runtime
