#pragma once

#include "npu/instruction_set.hpp"
#include "npu/timing/timeline.hpp"

namespace tg::timing {

/// What programs cost on a target's NPU. It sees instructions and the target, and nothing of where
/// they came from. docs/internals/timing.md describes it.
class Model {
 public:
  /// `target` has an NPU.
  explicit Model(const Target& target);

  /// Simulates a verified program event by event. Commands cost what the stream offsets say, so in
  /// a program that was never encoded they are free.
  Timeline run(const Program& program) const;

  /// The cycles until the last of several programs ends, if all start together and share the
  /// memories. Each has its own commands and transfers, and no two use one core.
  double run_together(std::span<const Program> programs) const;

  /// A kernel or a transfer that has the NPU to itself, in closed form: quick enough for a search,
  /// and close to what run() gives. It depends on no address but for its alignment and region.
  /// With several `cores`, each runs such a kernel at once.
  double cycles_alone(const Instruction& instruction, int64_t cores = 1) const;

  const Npu& npu() const { return npu_; }
  const InstructionSet& instruction_set() const { return *isa_; }
  const MemorySystem& memories() const { return memories_; }

 private:
  Npu npu_;
  std::unique_ptr<InstructionSet> isa_;
  MemorySystem memories_;
};

}  // namespace tg::timing
