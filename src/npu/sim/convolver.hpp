#pragma once

#include "kernels/convolution.hpp"
#include "npu/instruction_set.hpp"
#include "npu/sim/arithmetic.hpp"

namespace tg::sim {

/// Threads, and memory that kernels keep between them so that a second run allocates none.
struct Workspace {
  kernels::Workers workers;
  Numbers inputs, window, sums;
  std::vector<float> real_inputs, real_sums;
};

/// The size of the input that a matrix kernel's window moves over.
Extent upscaled_shape(const Matrix& matrix);

/// A convolution with its weights made ready. It gives dense results from a dense, upscaled input,
/// through all of the output stage but its function.
class Convolver {
 public:
  /// `arithmetic` counts only for a kernel with narrow sums.
  Convolver(const Matrix& matrix, Weights weights, const Arithmetic& arithmetic);

  void run(ByteSpan input, Bytes& output, Workspace& space) const;

  // The two halves of a kernel that shares its accumulators. One without weights has only the
  // second.
  void add_up(ByteSpan input, Numbers& results, Workspace& space) const;
  /// Applies each channel's bias and scale.
  void scale(Numbers& sums) const;

 private:
  Matrix matrix_;
  std::optional<kernels::Convolution> kernel_;
  /// For sums that no fast kernel makes.
  Weights weights_;
  Arithmetic arithmetic_;
};

/// Computes a Product from its dense input and factor. It packs the factor, and allocates.
void multiply(const Matrix& product, ByteSpan input, ByteSpan factor, const Arithmetic& arithmetic,
              Bytes& output, Workspace& space);

}  // namespace tg::sim
