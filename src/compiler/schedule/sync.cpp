#include "compiler/schedule/sync.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <span>

#include "npu/program/blocks.hpp"
#include "npu/program/byte_set.hpp"

namespace tg::compiler {
namespace {

using Ranges = std::vector<ByteRange>;

bool overlap(const Ranges& some, const Ranges& others) {
  for (const ByteRange& one : some) {
    for (const ByteRange& other : others) {
      if (one.overlaps(other)) return true;
    }
  }
  return false;
}

struct Accesses {
  Ranges reads;
  Ranges writes;

  bool conflicts(const Accesses& other) const {
    return overlap(writes, other.reads) || overlap(writes, other.writes) ||
           overlap(reads, other.writes);
  }
};

/// The instructions of one queue that may be unfinished, the oldest first.
class Pending {
 public:
  Pending(Queue queue, int depth) : queue_(queue), depth_(depth) {}

  /// The mildest wait after which nothing here conflicts with `next`, if one is needed.
  std::optional<Wait> settle(const Accesses& next) {
    for (auto newest = entries_.end(); newest != entries_.begin(); --newest) {
      if (!std::prev(newest)->conflicts(next)) continue;
      entries_.erase(entries_.begin(), newest);
      return Wait{queue_, static_cast<int>(entries_.size())};
    }
    return std::nullopt;
  }

  void issue(Accesses accesses) {
    entries_.push_back(std::move(accesses));
    if (std::ssize(entries_) > depth_) entries_.pop_front();
  }

 private:
  Queue queue_;
  int depth_;
  std::deque<Accesses> entries_;
};

bool share_bytes(const FeatureMap& one, const FeatureMap& other) {
  if (!overlap(one.tile_ranges(), other.tile_ranges())) return false;
  Ranges some;
  Ranges others;
  append_runs(one, some);
  append_runs(other, others);
  return ByteSet(some).first_shared(others).has_value();
}

/// Passes are counted through all of a kernel's blocks.
std::vector<FeatureMap> inputs_of_pass(const Instruction& kernel, int64_t pass) {
  const Blocks blocks(*kernel.kernel());
  const int64_t passes = passes_per_block(kernel);
  const int64_t channels = kernel.kernel()->blocking.pass_channels;
  std::vector<FeatureMap> parts;
  for (const FeatureMap* map : input_maps(kernel)) {
    auto part =
        input_of_box(kernel, *map, blocks.origin(pass / passes), blocks.size(pass / passes));
    if (!part) continue;
    const Extent shape = part->shape;
    const int64_t first = pass % passes * channels;
    parts.push_back(passes == 1 || !window_over(kernel, *map)
                        ? *part
                        : part->crop({0, 0, first}, {shape.height, shape.width,
                                                     std::min(channels, shape.channels - first)}));
  }
  return parts;
}

/// With an overlap of n, pass i of `next` may run while the last n - i blocks of `previous` are
/// unwritten.
int safe_overlap(const Instruction& previous, const Instruction& next, int most) {
  const Kernel& before = *previous.kernel();
  const bool overwrites_table = before.stage.function == OutputStage::Function::Table &&
                                before.stage.table.offset < next.kernel()->blocking.end;
  // In which order a transposed output is written is not known.
  if (overwrites_table || before.output.order != Order::Hwc) return 0;
  const Blocks written(before);
  const int64_t passes = Blocks(*next.kernel()).count() * passes_per_block(next);
  for (int64_t pass = 0; pass < std::min<int64_t>(most, passes); ++pass) {
    for (const FeatureMap& read : inputs_of_pass(next, pass)) {
      for (int64_t from_end = 0; pass + from_end < most && from_end < written.count(); ++from_end) {
        const int64_t block = written.count() - 1 - from_end;
        if (share_bytes(read, before.output.crop(written.origin(block), written.size(block))))
          most = static_cast<int>(pass + from_end);
      }
    }
  }
  return most;
}

Accesses accesses_of(const Instruction& instruction) {
  return {read_ranges(instruction), write_ranges(instruction)};
}

class Synchroniser {
 public:
  Synchroniser(const Program& program, int max_overlap)
      : depth_(program.kernels_in_flight),
        max_overlap_(max_overlap),
        transfers_(Queue::Transfers, program.transfers_in_flight) {}

  /// A transfer, a kernel, or the parts of one. They must outlive this.
  void add(std::span<Instruction> parts) {
    std::vector<Accesses> accesses;
    std::optional<Wait> for_transfers;
    std::map<int, Wait> for_cores;
    for (const Instruction& part : parts) {
      const Accesses& own = accesses.emplace_back(accesses_of(part));
      if (const auto wait = transfers_.settle(own)) for_transfers = wait;
      // A kernel's overlap guards its feature maps, but is not known to hold back its weights.
      const Accesses streams{part.as<Matrix>() ? part.as<Matrix>()->weights : Ranges()};
      for (auto& [number, core] : cores_) {
        const bool is_own = part.kernel() && number == part.core;
        if (const auto wait = core.kernels.settle(is_own ? streams : own))
          for_cores[number] = *wait;
      }
    }
    if (for_transfers) ordered.push_back({*for_transfers, 0, parts[0].layer});
    add_waits(for_cores, parts[0].layer);
    for (size_t i = 0; i < parts.size(); ++i) issue(parts[i], std::move(accesses[i]));
  }

  std::vector<Instruction> ordered;

 private:
  struct Core {
    Pending kernels;
    const Instruction* previous = nullptr;
  };

  void add_waits(const std::map<int, Wait>& for_cores, int layer) {
    const auto drains = [](const auto& one) { return one.second.outstanding == 0; };
    if (std::ranges::count_if(for_cores, drains) > 1) {
      cores_.clear();
      return ordered.push_back({Barrier{}, 0, layer});
    }
    for (const auto& [number, wait] : for_cores) ordered.push_back({wait, number, layer});
  }

  void issue(Instruction& instruction, Accesses accesses) {
    if (Kernel* kernel = instruction.kernel()) {
      Core& core =
          cores_.try_emplace(instruction.core, Core{{Queue::Kernels, depth_}}).first->second;
      kernel->overlap = core.previous ? safe_overlap(*core.previous, instruction, max_overlap_) : 0;
      core.previous = &instruction;
      core.kernels.issue(std::move(accesses));
    } else {
      transfers_.issue(std::move(accesses));
    }
    ordered.push_back(instruction);
  }

  int depth_;
  int max_overlap_;
  Pending transfers_;
  std::map<int, Core> cores_;
};

}  // namespace

void synchronise(Program& program, int max_overlap, const std::vector<bool>& is_further_part) {
  Synchroniser synchroniser(program, max_overlap);
  for (size_t first = 0, end = 1; first < program.instructions.size(); first = end++) {
    while (end < is_further_part.size() && is_further_part[end]) ++end;
    synchroniser.add(std::span(program.instructions).subspan(first, end - first));
  }
  program.instructions = std::move(synchroniser.ordered);
}

bool must_follow(const Instruction& later, const Instruction& earlier) {
  return accesses_of(later).conflicts(accesses_of(earlier));
}

void serialise(Program& program) {
  std::vector<Instruction> ordered;
  for (Instruction& instruction : program.instructions) {
    if (instruction.as<Wait>() || instruction.as<Barrier>()) continue;
    if (Kernel* kernel = instruction.kernel()) kernel->overlap = 0;
    ordered.push_back(instruction);
    ordered.push_back({Wait{instruction.kernel() ? Queue::Kernels : Queue::Transfers, 0},
                       instruction.core, instruction.layer});
  }
  program.instructions = std::move(ordered);
}

}  // namespace tg::compiler
