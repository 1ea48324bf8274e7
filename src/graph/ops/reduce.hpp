#pragma once

#include "base/fixed_point.hpp"
#include "graph/op.hpp"

namespace tg::ops {

/// Reduces `axes`, which are ascending. They keep extent 1 or, without `keep_axes`, vanish. On
/// Bool, Max is "any" and Min is "all". Product takes no quantised types.
struct Reduce final : OpBase<Reduce> {
  static constexpr std::string_view kName = "Reduce";

  enum class Kind : uint8_t { Mean, Sum, Max, Min, Product };
  Kind kind = Kind::Mean;
  std::vector<int64_t> axes;
  bool keep_axes = false;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override {
    return {.selects_stored_numbers = kind == Kind::Max || kind == Kind::Min};
  }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// Quantised Mean and Sum are rescale(sum of (x - zero point), scale, Rounding::Double) plus the
/// output's zero point. Max and Min copy stored numbers.
Scale reduce_scale(const Reduce& reduce, const TensorType& input, const TensorType& output);

}  // namespace tg::ops
