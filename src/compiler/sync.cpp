#include "compiler/sync.hpp"

#include <deque>

#include "program/blocks.hpp"
#include "program/byte_set.hpp"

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
    parts.push_back(passes == 1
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
  if (overwrites_table) return 0;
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

}  // namespace

void synchronise(Program& program, int max_overlap) {
  Pending kernels(Queue::Kernels, program.kernels_in_flight);
  Pending transfers(Queue::Transfers, program.transfers_in_flight);
  std::vector<Instruction> ordered;
  const Instruction* previous_kernel = nullptr;
  for (Instruction& instruction : program.instructions) {
    Accesses accesses{read_ranges(instruction), write_ranges(instruction)};
    const auto wait_for = [&](Pending& pending, const Accesses& next) {
      if (const auto wait = pending.settle(next))
        ordered.push_back({*wait, instruction.core, instruction.layer});
    };
    wait_for(transfers, accesses);
    // A kernel's overlap guards its feature maps, but is not known to hold back its weights.
    if (const auto* matrix = instruction.as<Matrix>()) wait_for(kernels, {matrix->weights});
    if (Kernel* kernel = instruction.kernel()) {
      kernel->overlap =
          previous_kernel ? safe_overlap(*previous_kernel, instruction, max_overlap) : 0;
      previous_kernel = &instruction;
      kernels.issue(std::move(accesses));
    } else {
      wait_for(kernels, accesses);
      transfers.issue(std::move(accesses));
    }
    ordered.push_back(instruction);
  }
  program.instructions = std::move(ordered);
}

void serialise(Program& program) {
  std::vector<Instruction> ordered;
  for (Instruction& instruction : program.instructions) {
    if (instruction.as<Wait>()) continue;
    if (Kernel* kernel = instruction.kernel()) kernel->overlap = 0;
    ordered.push_back(instruction);
    ordered.push_back({Wait{instruction.kernel() ? Queue::Kernels : Queue::Transfers, 0},
                       instruction.core, instruction.layer});
  }
  program.instructions = std::move(ordered);
}

}  // namespace tg::compiler
