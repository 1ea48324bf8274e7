#pragma once

#include "base/neighbours.hpp"
#include "base/work_memory.hpp"
#include "graph/op.hpp"

namespace tg::ops {

/// Resamples x [N, H, W, C] to [N, height, width, C], with the coordinate rules of TFLite.
struct Resize final : OpBase<Resize> {
  static constexpr std::string_view kName = "Resize";

  enum class Mode : uint8_t { Nearest, Linear };
  enum class Grid : uint8_t { Asymmetric, HalfPixel, AlignCorners };
  Mode mode = Mode::Nearest;
  Grid grid = Grid::Asymmetric;
  int64_t height = 1;
  int64_t width = 1;

  void fields(FieldVisitor& visitor) override;
  Traits traits() const override {
    return {.is_spatial = true, .selects_stored_numbers = mode == Mode::Nearest};
  }
  std::vector<TensorType> infer(Types inputs) const override;
  std::optional<std::string> obstacle(Types inputs, Types outputs) const override;
  void evaluate(Tensors inputs, Tensors outputs) const override;
};

/// For each output index of a nearest resize along one axis, the input index times `stride`.
WorkVector<int64_t> nearest_offsets(Resize::Grid grid, int64_t input, int64_t output,
                                    int64_t stride);

/// For each output index of a linear resize along one axis. int8 and int16 take the second, whose
/// weights are in 1024ths.
WorkVector<Neighbours<float>> real_neighbours(Resize::Grid grid, int64_t input, int64_t output);
WorkVector<Neighbours<int64_t>> integer_neighbours(Resize::Grid grid, int64_t input,
                                                   int64_t output);

}  // namespace tg::ops
