#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Looks stored numbers up, from the lowest on. Int8 has 256 entries of int8. Int16 has a Table16,
/// and interpolates: an int32 output keeps the 7 bits of fraction that an int16 one rounds off.
/// TOSA leaves the result open between two entries whose difference passes int16. As on an NPU,
/// that difference wraps, and an int16 result saturates.
struct Table final : OpBase<Table> {
  static constexpr std::string_view kName = "Table";

  std::vector<int64_t> entries;

  void fields(FieldVisitor& visitor) override { visitor.field("entries", entries); }
  Traits traits() const override { return {.is_elementwise = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// How many bits of an int16 index lie between two entries.
inline constexpr int kTableFractionBits = 7;

}  // namespace tg::ops
