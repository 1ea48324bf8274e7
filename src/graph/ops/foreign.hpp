#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// An operator of the source format that we carry along but cannot evaluate. Only the format that
/// it came from can write it. Its outputs are as declared.
struct Foreign final : OpBase<Foreign> {
  static constexpr std::string_view kName = "Foreign";

  std::string format;   ///< The file format that it came from, such as "tflite".
  std::string type;     ///< The format's name for the operator.
  std::string reason;   ///< Why it is not one of our operators.
  std::string payload;  ///< What that format's writer needs to write it again.

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override { return {.needs_exact_numbers = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void verify(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
