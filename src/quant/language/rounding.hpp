#pragma once

#include "graph/tensor.hpp"
#include "quant/methods/matrix.hpp"

namespace tg::quant {

/// How the matrices that share an input are rounded.
///
/// Outliers are spread out first. Each input is divided by a factor that its weights are multiplied
/// by, so that both are equally uneven, and each step of 32 is then mixed by a Hadamard matrix. The
/// rounding is compensated as methods/system.hpp describes, a group at a time: several scales are
/// tried for each row, and the one that leaves the least error in the results is kept.
class BlockRounding {
 public:
  /// Rounds to the nearest, and leaves the inputs as they are.
  BlockRounding() = default;
  /// `moments` is X'X for `samples` rows of inputs. All `matrices` are stored in blocks.
  BlockRounding(Matrix moments, int64_t samples, std::span<const Tensor> matrices);

  /// What language::Decoder calls the balance. It is empty if the inputs stay as they are.
  const std::vector<float>& balance() const { return balance_; }

  /// Weights that are not finite are bad input. A format with wide scales must have one group for
  /// each row, and gets positive scales, as an NPU needs them.
  Tensor round(const Tensor& matrix, const BlockFormat& format, ThreadPool& pool) const;

 private:
  std::vector<float> balance_;
  /// With L L' the moments of the changed inputs: L', with each row divided by its pivot.
  std::optional<Matrix> feedback_;
  std::vector<float> costs_;  ///< The squares of those pivots.
};

}  // namespace tg::quant
