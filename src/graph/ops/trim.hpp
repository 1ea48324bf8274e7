#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Marks an output of the model whose size depends on the data. Within a graph such a tensor has
/// its largest shape; along `axis`, only as many elements as the second input says are meant. The
/// operator copies all, and the executor says how much counts.
struct Trim final : OpBase<Trim> {
  static constexpr std::string_view kName = "Trim";

  int64_t axis = 0;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.needs_exact_numbers = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// The part of a Trim's result that is meant.
struct Trimmed {
  int64_t axis = 0;
  int64_t count = 0;

  /// Moves that part of a tensor to its front, and returns its size.
  int64_t pack(const TensorType& padded, std::span<uint8_t> bytes) const;
};

}  // namespace tg::ops
