#pragma once

#include "npu/instruction_set.hpp"
#include "npu/timing/traffic.hpp"

namespace tg::timing {

/// What one block of a kernel asks of each unit. The array takes a block in passes, each over some
/// input channels and a piece of the window. The first group of fields is for one pass.
struct BlockWork {
  std::array<Access, 2> inputs;
  double input_cycles = 0;  ///< To reorder them, whatever memory takes.
  Access weights;
  double mac_cycles = 0;
  double decoder_cycles = 0;

  Access scales;
  Access output;
  double output_cycles = 0;
};

/// Cuts a kernel into the work of its blocks. The arguments must outlive it.
class KernelWork {
 public:
  KernelWork(const Instruction& kernel, const Npu& npu, const InstructionSet& isa,
             const MemorySystem& memories);

  int64_t passes() const { return passes_; }
  BlockWork block(const Extent& origin, const Extent& size) const;

 private:
  BlockWork described_block(const Extent& origin, const Extent& size) const;
  void add_inputs(const Extent& origin, const Extent& size, BlockWork& work) const;
  void add_array(const Extent& size, BlockWork& work) const;
  /// The part of a kernel's streams that `share` of its channels need.
  Access share_of(const std::vector<ByteRange>& streams, double share) const;

  const Instruction& instruction_;
  const Matrix* matrix_;
  const Npu& npu_;
  const MemorySystem& memories_;
  std::vector<const FeatureMap*> inputs_;
  Extent input_block_;
  int64_t channel_passes_ = 1;
  int64_t passes_ = 1;
  double padded_weights_ = 0;
  double output_cycles_per_element_;
};

/// The multiply-accumulates that a convolution's or a product's result needs; 0 for any other
/// instruction.
double useful_macs(const Instruction& instruction);

/// The least cycles in which the NPU could do those, at its peak for their type.
double peak_cycles(const Instruction& instruction, const Npu& npu);

}  // namespace tg::timing
