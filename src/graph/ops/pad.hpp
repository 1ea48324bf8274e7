#pragma once

#include "graph/op.hpp"

namespace tg::ops {

/// Adds elements before and after each axis. Constant padding is the optional second input, one
/// stored number, or else real zero. Reflect leaves the edge element out of the mirror image, and
/// Symmetric repeats it.
struct Pad final : OpBase<Pad> {
  static constexpr std::string_view kName = "Pad";

  enum class Mode : uint8_t { Constant, Reflect, Symmetric, Edge };
  Mode mode = Mode::Constant;
  Shape before;
  Shape after;

  /// The index that position `at`, counted from the input's first element, copies; or kNoSource.
  int64_t source_index(int64_t at, int64_t extent) const;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override {
    return {.only_moves_data = true, .selects_stored_numbers = true};
  }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

}  // namespace tg::ops
