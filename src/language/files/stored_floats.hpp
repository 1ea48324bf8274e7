#pragma once

#include "base/thread_pool.hpp"
#include "graph/tensor.hpp"

namespace tg::language {

/// A tensor of floats where a file has it.
struct StoredFloats {
  DType dtype;  ///< F32, F16 or BF16.
  Shape shape;
  ByteSpan bytes;

  /// The tensor as float32.
  Tensor widened() const;
  /// A matrix in blocks of the same type. Its row i is the tensor's row `source(i)` or, if it
  /// `transposes`, the column of that number.
  Tensor matrix(int64_t rows, const std::function<int64_t(int64_t)>& source, bool transposes,
                ThreadPool& pool) const;
};

/// A matrix in blocks, for whose rows `set(layout, matrix, row)` is called from many threads.
Tensor fill_rows(const TensorType& type, ThreadPool& pool,
                 FunctionRef<const BlockLayout&, uint8_t*, int64_t> set);

/// The rotary frequencies for heads of `size`, in the float32 arithmetic that models are trained
/// with.
std::vector<float> rotary_frequencies(double base, int64_t size);

}  // namespace tg::language
