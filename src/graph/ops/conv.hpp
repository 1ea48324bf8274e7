#pragma once

#include "base/work_memory.hpp"
#include "graph/op.hpp"
#include "graph/ops/bounds.hpp"
#include "graph/ops/window.hpp"

namespace tg::ops {

/// 2-D convolution of x [N, H, W, C] with weights [O, KH, KW, C / groups] and an optional bias [O].
/// A depthwise convolution has groups == C. Per-channel weight scales lie along axis 0.
struct Conv final : OpBase<Conv> {
  static constexpr std::string_view kName = "Conv";

  Window window;
  int64_t groups = 1;
  Bounds bounds;
  bool rounds_once = false;  ///< See SumScales.

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override {
    return {.has_weights = true, .multiplies = true, .is_spatial = true};
  }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
  /// The sums of products alone, of these numbers in the shapes of `inputs`.
  WorkVector<float> sums(Tensors inputs, const WorkVector<float>& x,
                         const WorkVector<float>& weights, const Shape& output) const;
};

}  // namespace tg::ops
