#pragma once

#include <span>

#include "graph/tensor.hpp"
#include "kernels/convolution.hpp"
#include "kernels/kernel_table.hpp"

namespace tg::kernels {

/// Weights that a kernel reads only if no other has packed them in the same way. They refer to
/// memory that must outlive them.
class FloatWeights {
 public:
  FloatWeights(std::span<const float> numbers) : numbers_(numbers) {}
  FloatWeights(std::span<float> numbers) : numbers_(numbers) {}
  FloatWeights(const std::vector<float>& numbers) : numbers_(numbers) {}
  explicit FloatWeights(const Tensor& tensor) : tensor_(&tensor) {}

  int64_t size() const { return tensor_ ? tensor_->type.elements() : std::ssize(numbers_); }
  std::span<const float> numbers() const { return tensor_ ? tensor_->as<float>() : numbers_; }
  /// Equal identities mean equal weights.
  std::string identity() const;

 private:
  std::span<const float> numbers_;
  const Tensor* tensor_ = nullptr;
};

struct FloatFilter {
  /// [out_channels][kernel_height][kernel_width][in_channels / groups]
  FloatWeights weights;
  std::span<const float> bias;  ///< The bias may be empty.
  int groups = 1;
  float min = -__builtin_inff(), max = __builtin_inff();
};

/// A float32 convolution with bias and clamp. Each output is summed in one fixed order, which is
/// the same for all instruction sets.
class FloatConv : public Convolution {
 public:
  /// `geometry.depthwise` is ignored: it follows from the groups.
  FloatConv(ConvGeometry geometry, const FloatFilter& filter,
            const KernelTable& table = active_kernels());
};

}  // namespace tg::kernels
