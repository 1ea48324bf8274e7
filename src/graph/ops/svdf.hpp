#pragma once

#include "base/fixed_point.hpp"
#include "graph/op.hpp"
#include "graph/ops/bounds.hpp"

namespace tg::ops {

/// A layer of filters over time, each of rank 1. Its operands are x [B, I], feature weights [F, I],
/// time weights [F, M], a bias [U], and a Scratch [B, F * M] with each filter's last M features. A
/// unit is the sum of F / U filters. On int8, the time weights and the state are int8 or int16.
/// On floats, both weights may have 8 bits; the features are then computed as Hybrid does.
struct Svdf final : OpBase<Svdf> {
  static constexpr std::string_view kName = "Svdf";
  enum Operand : uint8_t { kX, kFeatureWeights, kTimeWeights, kBias, kState, kOperands };

  Bounds bounds;             ///< As in TFLite, these apply only to floats.
  bool is_symmetric = true;  ///< It means what Hybrid::is_symmetric does.

  void fields(FieldVisitor& visitor) override;
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// On integers: from a feature's sum to the state, and from a unit's sum to the output. Both round
/// by Rounding::Double.
struct SvdfScales {
  Scale to_state;
  Scale to_output;
};
SvdfScales svdf_scales(Tensors inputs, const TensorType& output);

}  // namespace tg::ops
