#pragma once

#include "graph/op.hpp"
#include "graph/ops/bounds.hpp"
#include "graph/ops/window.hpp"

namespace tg::ops {

/// Maximum or average over windows of x [N, H, W, C]. Padding takes no part: an average divides by
/// the count of real elements. Quantised pooling works on the stored numbers, and rounds as TFLite.
struct Pool final : OpBase<Pool> {
  static constexpr std::string_view kName = "Pool";

  enum class Kind : uint8_t { Max, Average };
  Kind kind = Kind::Max;
  int64_t kernel_height = 1;
  int64_t kernel_width = 1;
  Window window;
  Bounds bounds;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override {
    return {.is_spatial = true, .selects_stored_numbers = kind == Kind::Max && bounds.is_open()};
  }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
