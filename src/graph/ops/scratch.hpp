#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Memory of the declared type that no operator's result defines: an NPU's working memory, or
/// state. Operators change state in place, so those that take it must keep their order. It starts
/// as a copy of the input, if there is one, and else as zeros (for int8, as the zero point).
struct Scratch final : OpBase<Scratch> {
  static constexpr std::string_view kName = "Scratch";
  bool is_state = false;  ///< It keeps its contents between inferences.
  std::string variable;   ///< The name of state that only ReadState and WriteState take.

  void fields(FieldVisitor& visitor) override;
  void verify(Types inputs, Types outputs) const override;
  Traits traits() const override { return {.needs_exact_numbers = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// A copy of the stored numbers that a Scratch holds now.
struct ReadState final : OpBase<ReadState> {
  static constexpr std::string_view kName = "ReadState";

  Traits traits() const override { return {.needs_exact_numbers = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// Stores the second input in the first, a Scratch. It has no outputs.
struct WriteState final : OpBase<WriteState> {
  static constexpr std::string_view kName = "WriteState";

  Traits traits() const override { return {.needs_exact_numbers = true}; }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
