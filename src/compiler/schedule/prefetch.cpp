#include "compiler/schedule/prefetch.hpp"

#include <algorithm>
#include <deque>

#include "base/math.hpp"
#include "compiler/schedule/tables.hpp"
#include "graph/ops/delegate.hpp"

namespace tg::compiler {
namespace {

/// Finds free stretches of the SRAM. Each question must start no earlier than the one before.
class Room {
 public:
  Room(const Buffers& buffers, Allocation& allocation, int region, int64_t capacity)
      : placement_(allocation), capacity_(capacity) {
    for (BufferId id = kFirstBuffer; id < buffers.end(); ++id) {
      if (allocation.time_steps.lifetimes[id] && buffers[id].region == region)
        later_.emplace_back(lifetime(id).first, id);
    }
    std::sort(later_.rbegin(), later_.rend());
  }

  /// Moves a buffer to where it can live from `time_step` on, if there is such a place.
  bool advance(BufferId id, int64_t time_step) {
    // Among so many, looking for a place for each would take too long.
    constexpr size_t kMostNear = 2048;
    if (near_.size() > kMostNear && time_step < next_pruning_) return false;
    next_pruning_ = time_step + static_cast<int64_t>(kMostNear);
    Lifetime& wanted = lifetime(id);
    for (; !later_.empty() && later_.back().first <= wanted.last; later_.pop_back())
      near_.push_back(later_.back().second);
    std::erase_if(near_, [&](BufferId other) { return lifetime(other).last < time_step; });
    std::vector<std::pair<int64_t, int64_t>> taken{{capacity_, capacity_}};
    for (const BufferId other : near_) {
      const int64_t start = placement_.offsets[other];
      if (other != id && lifetime(other).first <= wanted.last)
        taken.emplace_back(start, start + round_up(lifetime(other).bytes, placement_.alignment));
    }
    std::sort(taken.begin(), taken.end());
    // Tensors are packed from below, so the top of the highest stretch stays free longest.
    std::optional<int64_t> found;
    int64_t free_start = 0;
    for (const auto& [start, end] : taken) {
      const int64_t offset =
          std::min(start, capacity_) - round_up(wanted.bytes, placement_.alignment);
      if (offset >= free_start) found = offset;
      free_start = std::max(free_start, end);
    }
    if (!found) return false;
    placement_.offsets[id] = *found;
    wanted.first = std::min(wanted.first, time_step);
    return true;
  }

 private:
  Lifetime& lifetime(BufferId id) { return *placement_.time_steps.lifetimes[id]; }

  Allocation& placement_;
  int64_t capacity_;
  /// These buffers are sorted by their first time step, the last first.
  std::vector<std::pair<int64_t, BufferId>> later_;
  std::vector<BufferId> near_;
  int64_t next_pruning_ = 0;
};

struct WeightLoad {
  Transfer rest;
  int64_t first_use;  ///< A time step.
};

std::deque<WeightLoad> weight_loads(const Buffers& buffers, const TimeSteps& time_steps) {
  std::deque<WeightLoad> loads;
  std::vector<bool> is_listed(buffers.end());
  for (int64_t time_step = 0; time_step < time_steps.count(); ++time_step) {
    const Task* task = time_steps.tasks[time_step];
    if (!task || !task->staging || is_listed[*task->staging]) continue;
    is_listed[*task->staging] = true;
    const int64_t size = buffers[*task->staging].bytes;
    loads.push_back({{{task->encoded.value(), 0, size}, {*task->staging, 0, size}}, time_step});
  }
  return loads;
}

/// Walks through a step with estimated times. A transfer that has to wait for the one before holds
/// up all commands behind it, so an early one is issued only while that delays no kernel.
class Prefetcher {
 public:
  /// It takes from `weights` those of its own step, and what it has time for of later ones.
  Prefetcher(Step& step, int64_t first_time_step, const Buffers& buffers, const Costs& costs,
             Room* room, std::deque<WeightLoad>& weights)
      : step_(step),
        first_time_step_(first_time_step),
        buffers_(buffers),
        costs_(costs),
        room_(room),
        weights_(weights) {
    for (const TableLoad& load : place_tables(step.tasks, buffers, costs.isa().table_memory()))
      tables_.push_back(load);
    for (const Task& task : step.tasks)
      cycles_before_.push_back(cycles_before_.back() + duration(task));
    ready_.resize(step.tasks.size() + 1);
  }

  void run() {
    for (; next_ < task_count(); ++next_) {
      while (!tables_.empty() && tables_.front().first_use == next_) send_table();
      while (!weights_.empty() && weights_use() == next_) {
        if (room_ && weights_.front().rest.from.offset == 0) find_room();
        send_weights(INT64_MAX);
      }
      while (room_ && may_send_early() && send_early()) {
      }
      send_kernel();
    }
  }

 private:
  int64_t task_count() const { return std::ssize(step_.tasks); }
  /// The task that needs the next weights, or task_count() if a later call does.
  int64_t weights_use() const {
    return std::min(weights_.front().first_use - first_time_step_, task_count());
  }

  /// For how long a task's kernel keeps the constants' memory busy.
  double direct_cycles(const Task& task) const {
    int64_t bytes = Costs::kKernelCommandBytes;
    if (task.encoded && !task.staging) bytes += buffers_[*task.encoded].bytes * task.weight_reads;
    return costs_.constant_cycles(bytes);
  }
  double duration(const Task& task) const { return std::max(task.cycles, direct_cycles(task)); }
  double end_of(int64_t task) const { return task < 0 ? 0 : ends_[task]; }
  double next_start() const { return std::max(end_of(next_ - 1), ready_[next_]); }
  double transfers_done(int64_t but) const {
    return but < std::ssize(transfer_ends_) ? transfer_ends_.end()[-1 - but] : 0;
  }

  bool may_send_early() const {
    // The next kernel's commands must be read before the present one ends, whose time is a guess.
    const double margin = costs_.constant_cycles(2 * Costs::kKernelCommandBytes) +
                          (end_of(next_ - 1) - end_of(next_ - 2)) / 8;
    const double due = std::max({end_of(next_ - 1) - margin, end_of(next_ - 2), ready_[next_]});
    return transfers_done(costs_.model().npu().transfers_in_flight - 1) <= due;
  }

  /// Beside the kernel before the next.
  bool find_room() {
    return room_->advance(weights_.front().rest.to.region, first_time_step_ + next_ - 1);
  }

  /// What is needed first goes first.
  bool send_early() {
    const bool has_table =
        !tables_.empty() && tables_.front().free_from <= std::max<int64_t>(next_ - 1, 0);
    const bool table_first =
        has_table && (weights_.empty() || tables_.front().first_use <= weights_use());
    if (!table_first && send_weights_early()) return true;
    if (has_table) send_table();
    return has_table;
  }

  bool send_weights_early() {
    constexpr int64_t kLeastPart = 256;
    constexpr int64_t kMostTasksAhead = 512;
    if (weights_.empty() || weights_.front().first_use > first_time_step_ + next_ + kMostTasksAhead)
      return false;
    int64_t bytes = weights_.front().rest.from.size;
    if (weights_use() == task_count()) {
      // The call ends only when its transfers have, so they get half of the time that is left.
      const double end = next_start() + cycles_before_.back() - cycles_before_[next_];
      const int64_t most =
          costs_.transfer_bytes_in(end - std::max(transfers_done(0), end_of(next_ - 1))) / 2;
      if (!costs_.fetches_across_calls() || most < std::min(bytes, kLeastPart)) return false;
      bytes = std::min(bytes, round_up(most, kLeastPart));
    }
    if (!tables_.empty() && tables_.front().first_use < weights_use()) {
      // The queue must be free again in time for that table.
      const TableLoad& table = tables_.front();
      const double due = next_start() + cycles_before_[table.first_use] - cycles_before_[next_];
      const double start = std::max(transfers_done(0), end_of(next_ - 2));
      const int64_t most = costs_.transfer_bytes_in(due - start) / 2 - table.transfer.from.size;
      if (most < std::min(bytes, kLeastPart)) return false;
      bytes = std::min(bytes, round_up(most, kLeastPart));
    }
    if (weights_.front().rest.from.offset == 0 && !find_room()) return false;
    send_weights(bytes);
    return true;
  }

  /// When a transfer that would take `work` alone ends beside the kernels before its use.
  double finish_time(double now, double work, int64_t use) const {
    double start = end_of(next_ - 2);
    for (int64_t index = std::max<int64_t>(next_ - 1, 0); index < use; ++index) {
      const Task& task = step_.tasks[index];
      const double cycles = duration(task);
      const double end = index < next_ ? ends_[index] : std::max(start, ready_[index]) + cycles;
      if (const double idle = std::min(end - cycles - now, work); idle > 0) {
        now += idle;
        work -= idle;
      }
      const double rate =
          std::max(1 - (direct_cycles(task) +
                        Costs::kTransferSlowdown * costs_.contended(task.sram_cycles)) /
                           cycles,
                   0.4);
      if (now + work / rate <= end) return now + work / rate;
      work -= std::max(end - now, 0.0) * rate;
      now = std::max(now, start = end);
    }
    return now + work;
  }

  void send(const Transfer& transfer, int64_t use) {
    const Instruction timed{Transfer{{region::kConstants, 0, transfer.from.size},
                                     {costs_.sram_region(), 0, transfer.from.size}}};
    const double work =
        costs_.model().cycles_alone(timed) + costs_.constant_cycles(Costs::kTransferCommandBytes);
    transfer_ends_.push_back(
        finish_time(std::max(transfers_done(0), end_of(next_ - 2)), work, use));
    ready_[use] = transfer_ends_.back();
    step_.program.instructions.push_back(
        {transfer, 0, step_.tasks[use < task_count() ? use : next_].instruction.layer});
  }

  void send_table() {
    send(tables_.front().transfer, tables_.front().first_use);
    tables_.pop_front();
  }

  void send_weights(int64_t most) {
    Transfer& rest = weights_.front().rest;
    Transfer part = rest;
    part.from.size = part.to.size = std::min(most, rest.from.size);
    send(part, weights_use());
    for (ByteRange* range : {&rest.from, &rest.to}) {
      range->offset += part.from.size;
      range->size -= part.from.size;
    }
    if (rest.from.size == 0) weights_.pop_front();
  }

  void send_kernel() {
    const Task& task = step_.tasks[next_];
    const double start = next_start();
    double cycles = duration(task);
    if (const double shared = transfers_done(0) - start; shared > 0) {
      // The two take turns on the constants' memory.
      const double direct = direct_cycles(task);
      cycles = std::max(cycles, direct + std::min(direct, shared));
    }
    ends_.push_back(start + cycles);
    Instruction& sent = step_.program.instructions.emplace_back(task.instruction);
    if (const std::optional<Transfer> transfer = as_transfer(sent)) sent.what = *transfer;
  }

  Step& step_;
  int64_t first_time_step_;
  const Buffers& buffers_;
  const Costs& costs_;
  Room* room_;  ///< Null if nothing is to come early.
  std::deque<TableLoad> tables_;
  std::deque<WeightLoad>& weights_;
  int64_t next_ = 0;  ///< The task whose kernel is to be issued.

  // Estimates, by task.
  std::vector<double> cycles_before_{0};
  std::vector<double> ready_;  ///< When its weights and table are there.
  std::vector<double> ends_;
  std::vector<double> transfer_ends_;  ///< By transfer.
};

}  // namespace

void add_transfers(Workload& workload, Allocation& allocation, const Costs& costs,
                   std::optional<int64_t> sram_bytes) {
  Room room(workload.buffers, allocation, costs.sram_region(),
            sram_bytes.value_or(0) / allocation.alignment * allocation.alignment);
  std::deque<WeightLoad> weights = weight_loads(workload.buffers, allocation.time_steps);
  for (size_t index = 0; index < workload.steps.size(); ++index) {
    Step& step = workload.steps[index];
    if (step.tasks.empty()) continue;
    const int64_t first = allocation.time_steps.of_step[index];
    // An isolated call can leave no weights for a later one.
    const bool is_isolated = is_isolated_call(workload.graph.nodes[index]);
    std::deque<WeightLoad> own;
    for (; is_isolated && !weights.empty() &&
           weights.front().first_use < first + std::ssize(step.tasks);
         weights.pop_front())
      own.push_back(weights.front());
    Prefetcher(step, first, workload.buffers, costs, sram_bytes ? &room : nullptr,
               is_isolated ? own : weights)
        .run();
  }
}

}  // namespace tg::compiler
