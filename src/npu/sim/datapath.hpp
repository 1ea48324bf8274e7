#pragma once

#include <memory>
#include <unordered_map>

#include "base/thread_pool.hpp"
#include "npu/sim/arithmetic.hpp"
#include "npu/sim/byte_functions.hpp"
#include "npu/sim/convolver.hpp"
#include "npu/sim/reals.hpp"

namespace tg::sim {

/// Computes the kernels of one verified program. It reads memory, but leaves writing to its caller.
/// Once a kernel has run, it allocates again only for a Product, or for weights that have changed.
class Datapath {
 public:
  /// `program` and `pool` must outlive it.
  Datapath(const Program& program, const Npu& npu, ThreadPool& pool);

  /// The dense output of kernel `index`, from what memory holds now. Valid until the next call.
  const Bytes& compute(size_t index, const Regions& regions);

 private:
  /// A convolution with its weights decoded and packed. That costs more than convolving, so it is
  /// kept for as long as the bytes that the instruction reads stay the same.
  struct PreparedConv {
    Matrix unplaced;  ///< The instruction, less all that does not affect the packed kernel.
    std::vector<Bytes> streams;
    Convolver kernel;
  };

  void run_matrix(size_t index, const Matrix& matrix, const Regions& regions);
  void run_by_table(const Instruction& kernel, ByteSpan table, const Regions& regions);
  void upscale(const Matrix& matrix);
  /// Takes the kernels that no fast convolution computes from end to end.
  void run_by_sums(size_t index, const Matrix& matrix, const Regions& regions);
  void run_vector(size_t index, const Vector& vector, const Regions& regions);
  const Convolver& prepare(size_t index, const Matrix& matrix, const Regions& regions);
  // Both apply the function of the output stage: to `results_`, and to what `output_` holds
  // already.
  void finish(const Kernel& kernel, const Regions& regions);
  void finish_output(const Kernel& kernel, const Regions& regions);

  const Program& program_;
  std::unique_ptr<InstructionSet> instruction_set_;
  Arithmetic arithmetic_;
  Workspace space_;
  RealKernels reals_;
  ByteFunctions byte_functions_;
  std::vector<std::shared_ptr<const PreparedConv>> prepared_;  ///< By instruction.
  /// By a hash of the weights: the stripes of one layer share what is prepared.
  std::unordered_multimap<size_t, std::weak_ptr<const PreparedConv>> by_weights_;

  std::unordered_map<size_t, std::vector<Instruction>> members_;  ///< Of each kernel with a chain.
  std::vector<Bytes> chained_;  ///< The results of the current chain, by member.
  Numbers accumulators_;        ///< What the last kernel has kept.
  // Scratch memory, kept between instructions.
  Bytes input_, spare_, zero_, output_;
  std::vector<ByteSpan> streams_;
  Numbers a_, b_, results_;
};

}  // namespace tg::sim
