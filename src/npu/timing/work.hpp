#pragma once

#include <algorithm>
#include "npu/timing/traffic.hpp"

namespace tg::timing {

/// What one block of a kernel asks of each unit. The array takes a block in passes, each over some
/// input channels and a piece of the window. The first group of fields is for one pass.
struct BlockWork {
  std::array<Access, 3> inputs;
  double input_cycles = 0;  ///< To reorder them, whatever memory takes.
  Access weights;
  double mac_cycles = 0;
  double decoder_cycles = 0;

  Access scales;
  Access output;
  double output_cycles = 0;

  double input_latency() const { return std::ranges::max(inputs, {}, &Access::latency).latency; }
  /// The inputs share one read buffer.
  double input_buffer_cycles() const {
    return inputs[0].buffer_cycles() + inputs[1].buffer_cycles() + inputs[2].buffer_cycles();
  }
};

inline double real(int64_t value) { return static_cast<double>(value); }

/// Cuts a kernel into the work of its blocks, as one family's units do it.
class KernelWork {
 public:
  virtual ~KernelWork() = default;

  int64_t passes() const { return passes_; }
  virtual BlockWork block(const Extent& origin, const Extent& size) const = 0;
  /// What the kernel is expected to lose before its first block, whatever runs around it.
  virtual double launch_cycles() const { return npu_.rates.launch_cycles; }

 protected:
  /// The arguments must outlive it.
  KernelWork(const Instruction& kernel, const Npu& npu, const MemorySystem& memories);

  /// The part of a kernel's streams that `share` of its channels need.
  Access share_of(const std::vector<ByteRange>& streams, double share) const;

  const Instruction& instruction_;
  const Matrix* matrix_;
  const Npu& npu_;
  const MemorySystem& memories_;
  std::vector<const FeatureMap*> inputs_;
  int64_t passes_ = 1;
};

/// The multiply-accumulates that a convolution's or a product's result needs; 0 for any other
/// instruction.
double useful_macs(const Instruction& instruction);

/// The least cycles in which the NPU could do those, at its peak for their type.
double peak_cycles(const Instruction& instruction, const Npu& npu);

}  // namespace tg::timing
