#pragma once

#include <unordered_map>

#include "compiler/lower/lowerer.hpp"
#include "compiler/weight_store.hpp"
#include "compiler/workload.hpp"
#include "npu/timing/model.hpp"

namespace tg::compiler {

/// A form, traversal and block for a kernel, with estimates of what it takes.
struct Tuning {
  size_t form = 0;  ///< An index into forms_of().
  Matrix::Traversal traversal = Matrix::Traversal::ChannelsFirst;
  Blocking blocking;
  Cut cut = Cut::None;  ///< `blocking` is for the parts.
  double cycles = 0;
  double sram_cycles = 0;            ///< For how long it keeps the SRAM busy.
  int64_t weight_reads = 0;          ///< How often it goes through its weights.
  int64_t further_weight_bytes = 0;  ///< What its format of weights takes beyond their estimate.

  /// Whether the two can share encoded weights.
  bool encodes_like(const Tuning& other) const {
    const auto encoding = [](const Blocking& one) {
      return std::tuple(one.block.channels, one.micro_block.channels, one.has_fast_weights,
                        one.skips_zeros);
    };
    return traversal == other.traversal && encoding(blocking) == encoding(other.blocking);
  }
};

Instruction tuned(const Instruction& kernel, const Tuning& tuning);
void tune(Task& task, const Tuning& tuning);

/// What the searches know of a target. Its answers are kept, and stay valid as long as it does.
/// Threads may ask at once.
class Costs {
 public:
  /// About what a kernel adds to a stream when it follows a different one, and a transfer.
  static constexpr int64_t kKernelCommandBytes = 128;
  static constexpr int64_t kTransferCommandBytes = 32;
  /// The part of its speed that a transfer loses while a kernel keeps the SRAM busy.
  static constexpr double kTransferSlowdown = 0.55;

  /// `target` has an NPU, and outlives this.
  explicit Costs(const Target& target, Units units = {});

  const Target& target() const { return target_; }
  const timing::Model& model() const { return model_; }
  const InstructionSet& isa() const { return model_.instruction_set(); }
  const Lowerer& lowerer() const { return *lowerer_; }
  const Lowerer::Abilities& abilities() const { return lowerer_->abilities; }
  WeightStore& weights() { return weights_; }
  const Units& units() const { return units_; }

  /// How many stages run side by side, each with its share of the SRAM.
  int64_t stages() const { return units_.split == Split::Pipeline ? model_.npu().cores : 1; }
  /// How many may share a kernel.
  int64_t cores() const { return model_.npu().cores / stages(); }
  int64_t alignment() const { return model_.npu().alignment_bytes; }
  bool has_use_for_nhcwb16() const { return model_.npu().prefers_nhcwb16; }
  /// The region that `--sram` caps.
  int sram_region() const { return target_.fast_scratch ? region::kFastScratch : region::kArena; }
  /// Whether weights are read faster from a copy in SRAM.
  bool constants_are_slow() const { return constants_are_slow_; }
  /// Whether one call may fetch weights for a later one. Between calls, a dedicated SRAM may serve
  /// other models, and several cores may run the calls side by side.
  bool fetches_across_calls() const { return !target_.fast_scratch && model_.npu().cores == 1; }
  /// For how long reading this much keeps the constants' memory busy.
  double constant_cycles(int64_t bytes) const {
    return static_cast<double>(bytes) * constant_byte_cycles_;
  }
  /// A transfer of constants can be slower than their memory, because of its read buffer.
  double transfer_cycles(int64_t bytes) const {
    return static_cast<double>(bytes) * transfer_byte_cycles_;
  }
  int64_t transfer_bytes_in(double cycles) const {
    return static_cast<int64_t>(std::min(cycles * transfer_rate_, 1e15));
  }
  /// The part of a kernel's time on the SRAM in which it and a transfer slow each other. Round
  /// robin gives a transfer the little that it needs, so only the kernel loses.
  double contended(double sram_cycles) const {
    constexpr double kRoundRobinShare = 0.4;
    return sram_cycles * (model_.npu().rates.is_round_robin ? kRoundRobinShare : 1);
  }

  /// The task's kernel with the regions in which its buffers will lie, and weights of their
  /// estimated size. Its addresses mean nothing but alignment.
  Instruction located(const Task& task, const Buffers& buffers, bool staged);

  /// The better tunings of a located kernel, the fastest first. There is one for each encoding of
  /// its weights, unless its block has channels already: those and its traversal are then kept.
  /// Faults if no block fits.
  const std::vector<Tuning>& tunings(const Instruction& located, Split split);

  /// A task at its fastest: its tensors in SRAM but for those `in_arena`, and its weights and table
  /// fetched already.
  double cycles_at_best(const Task& task, const Buffers& buffers,
                        std::span<const BufferId> in_arena = {});

 private:
  std::vector<Tuning> find_tunings(const Instruction& located, Split split) const;
  /// For `part`, as one of `parts` that run at once. `plain` has the form and the cut.
  void add_tunings(Instruction part, int64_t parts, const Tuning& plain,
                   std::vector<Tuning>& found) const;

  const Target& target_;
  Units units_;
  timing::Model model_;
  std::unique_ptr<Lowerer> lowerer_;
  WeightStore weights_;
  double constant_byte_cycles_;
  double transfer_byte_cycles_;
  double transfer_rate_;
  bool constants_are_slow_;
  Memo<std::unordered_map<std::string, std::vector<Tuning>>> tunings_;
};

}  // namespace tg::compiler
