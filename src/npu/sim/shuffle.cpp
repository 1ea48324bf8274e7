#include <algorithm>
#include <deque>
#include <functional>
#include <map>
#include <utility>

#include "base/error.hpp"
#include "npu/program/blocks.hpp"
#include "npu/sim/simulator.hpp"

namespace tg::sim {
namespace {

/// A kernel that reads, and later writes, groups of its blocks. Only its first and last few blocks
/// can meet its neighbours' one by one; those between go in two groups. Reading a group computes
/// the whole kernel from memory as it is then, and keeps the group's part.
struct RunningKernel {
  size_t index;
  std::vector<int64_t> group_ends;  ///< In blocks.
  std::deque<Bytes> unwritten;      ///< For each group that is read but not written.
  size_t written = 0;

  size_t read() const { return written + unwritten.size(); }
  int64_t blocks_written() const { return written == 0 ? 0 : group_ends[written - 1]; }
};

class Shuffle {
 public:
  Shuffle(const Program& program, Datapath& datapath, const Regions& regions,
          std::mt19937_64& random)
      : program_(program), datapath_(datapath), regions_(regions), random_(random) {}

  void run() {
    while (next_ < program_.instructions.size() || has_kernels() || !transfers_.empty()) {
      // Even odds would keep all units in step. Instead each kind of step is hasty or lazy for a
      // while.
      if (random_() % 16 == 0) haste_ = random_();
      std::function<void()> chosen;
      uint64_t total = 0;
      const auto offer = [&](int kind, std::function<void()> step) {
        const uint64_t weight = haste_ >> kind & 1 ? 64 : 1;
        if (random_() % (total += weight) < weight) chosen = std::move(step);
      };
      if (may_issue()) offer(0, [&] { issue(); });
      for (size_t i = 0; i < transfers_.size(); ++i) offer(1, [&, i] { advance_transfer(i); });
      for (auto& [core, queue] : kernels_) {
        Kernels& kernels = queue;
        if (RunningKernel* kernel = kernel_that_may_read(kernels))
          offer(2 + 2 * core, [&, kernel] { read(*kernel); });
        if (!kernels.empty() && !kernels.front().unwritten.empty())
          offer(3 + 2 * core, [&] { write(kernels); });
      }
      TG_ASSERT(chosen != nullptr);
      chosen();
      while (!transfers_.empty() && transfers_.front().from.size == 0) transfers_.pop_front();
    }
  }

 private:
  using Kernels = std::deque<RunningKernel>;

  bool has_kernels() const {
    return std::ranges::any_of(kernels_, [](const auto& core) { return !core.second.empty(); });
  }

  const Kernel& kernel_of(const RunningKernel& running) const {
    return *program_.instructions[running.index].kernel();
  }

  bool may_issue() {
    if (next_ == program_.instructions.size()) return false;
    const Instruction& instruction = program_.instructions[next_];
    const int64_t kernels = std::ssize(kernels_[instruction.core]);
    if (const auto* wait = instruction.as<Wait>())
      return (wait->queue == Queue::Kernels ? kernels : std::ssize(transfers_)) <=
             wait->outstanding;
    if (instruction.as<Barrier>()) return !has_kernels();
    return instruction.kernel() ? kernels < program_.kernels_in_flight
                                : std::ssize(transfers_) < program_.transfers_in_flight;
  }

  void issue() {
    constexpr int64_t kSingles = 3;
    const Instruction& instruction = program_.instructions[next_];
    if (const auto* transfer = instruction.as<Transfer>()) transfers_.push_back(*transfer);
    if (const Kernel* kernel = instruction.kernel()) {
      const int64_t count = Blocks(*kernel).count();
      const auto cut = static_cast<int64_t>(random_() % count);
      std::vector<int64_t>& ends =
          kernels_[instruction.core].emplace_back(RunningKernel{next_}).group_ends;
      for (int64_t end = 1; end <= count; ++end) {
        if (end <= kSingles || end >= count - kSingles || end == cut) ends.push_back(end);
      }
    }
    ++next_;
  }

  /// Moves the rest of a transfer, or a first part of it.
  void advance_transfer(size_t position) {
    auto& [from, to, runs] = transfers_[position];
    if (!transfers_[position].is_plain()) {
      copy(regions_, std::exchange(transfers_[position], {}));
      return;
    }
    const int64_t size =
        random_() % 2 ? from.size : static_cast<int64_t>(random_() % (from.size + 1));
    copy(regions_, {{from.region, from.offset, size}, {to.region, to.offset, size}});
    for (ByteRange* range : {&from, &to})
      *range = {range->region, range->offset + size, range->size - size};
  }

  /// Kernels read in order, and as far ahead of earlier ones' writing as their overlap lets them.
  RunningKernel* kernel_that_may_read(Kernels& kernels) {
    int64_t unwritten_before = 0;
    for (RunningKernel& running : kernels) {
      if (running.read() < running.group_ends.size()) {
        const int64_t last_pass = running.group_ends[running.read()] *
                                      passes_per_block(program_.instructions[running.index]) -
                                  1;
        return unwritten_before <= std::max<int64_t>(kernel_of(running).overlap - last_pass, 0)
                   ? &running
                   : nullptr;
      }
      unwritten_before += running.group_ends.back() - running.blocks_written();
    }
    return nullptr;
  }

  void read(RunningKernel& running) {
    running.unwritten.push_back(datapath_.compute(running.index, regions_));
    clobber_local_memory(regions_, kernel_of(running).blocking.end);
  }

  void write(Kernels& kernels) {
    RunningKernel& running = kernels.front();
    const FeatureMap& output = kernel_of(running).output;
    Regions computed;
    computed[0] = running.unwritten.front();
    const FeatureMap dense = without_gaps({0, output.type, Layout::Linear, output.shape});
    const Blocks blocks(kernel_of(running));
    Bytes block;
    const int64_t end = writes_output(program_.instructions[running.index])
                            ? running.group_ends[running.written]
                            : 0;
    for (int64_t i = running.blocks_written(); i < end; ++i) {
      for (const auto& [origin, size] : output.split_for_crop(blocks.origin(i), blocks.size(i))) {
        gather(computed, dense.crop(origin, size), block);
        scatter(regions_, output.crop(origin, size), block);
      }
    }
    running.unwritten.pop_front();
    if (++running.written == running.group_ends.size()) kernels.pop_front();
  }

  const Program& program_;
  Datapath& datapath_;
  const Regions& regions_;
  std::mt19937_64& random_;
  uint64_t haste_ = random_();  ///< A bit for each kind of step.
  size_t next_ = 0;
  std::map<int, Kernels> kernels_;  ///< By core.
  std::deque<Transfer> transfers_;  ///< What is left of each.
};

}  // namespace

void Simulator::run_shuffled(const Regions& regions, std::mt19937_64& random) {
  Shuffle(program_, datapath_, with_local_memory(regions), random).run();
}

}  // namespace tg::sim
