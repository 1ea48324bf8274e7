#pragma once

#include "base/thread_pool.hpp"
#include "npu/sim/memory.hpp"

namespace tg::cpu {
class Executor;
}

// Kernels on real numbers. They compute in float32 with the CPU back end's own code, so a float32
// layer gives the same bits on either, and round once to the output's type.
namespace tg::sim {

void to_floats(ByteSpan dense, DType type, std::vector<float>& floats);

/// Applies the real clamp of `kernel`, and rounds to its output's type.
void finish_reals(const Kernel& kernel, std::span<float> results, Bytes& dense);

/// Computes the vector kernels of one program that are is_real().
class RealKernels {
 public:
  /// `program` and `pool` must outlive it.
  RealKernels(const Program& program, ThreadPool& pool);
  ~RealKernels();

  void run(size_t index, const Regions& regions, Bytes& dense);

 private:
  static constexpr size_t kMostOperands = 3;

  cpu::Executor& executor_for(size_t index);

  const Program& program_;
  ThreadPool& pool_;
  /// Kernels that differ only in their addresses share an executor.
  std::vector<std::pair<Vector, std::unique_ptr<cpu::Executor>>> made_;
  std::vector<cpu::Executor*> executors_;  ///< By instruction.
  std::array<Bytes, kMostOperands> operands_;
  std::array<std::vector<float>, kMostOperands> widened_;
  std::vector<float> results_;
};

}  // namespace tg::sim
