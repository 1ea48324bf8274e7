#pragma once

#include "kernels/block_job.hpp"
#include "kernels/simd/vectors.hpp"

namespace tg::kernels::simd {

/// The product of a PanelJob. Each result is summed in the order of the columns.
template <class Isa>
class FloatPanels {
 public:
  static void multiply(const PanelJob& job) {
    if (job.element == Element::Float32) return rows_of<Element::Float32>(job);
    job.element == Element::Float16 ? rows_of<Element::Float16>(job)
                                    : rows_of<Element::Bfloat16>(job);
  }

 private:
  using Element = BlockFormat::Element;
  using Floats = typename Isa::Floats;
  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kVectors = kLanes == 16 ? 2 : 4;
  static constexpr int kRows = kLanes == 16 ? 12 : Isa::kRegisters == 32 ? 6 : 3;

  template <Element kElement>
  static void rows_of(const PanelJob job) {
    for (int64_t first = 0; first < job.outputs; first += kVectors * kLanes) {
      int64_t row = 0;
      for (; row + kRows <= job.rows; row += kRows) tile<kElement, kRows>(job, row, first);
      constexpr int kFew = kRows < 4 ? 2 : 4;
      for (; row < job.rows; row += kFew) {
        with_constant<kFew>(job.rows - row,
                            [&]<int kSome>() { tile<kElement, kSome>(job, row, first); });
      }
    }
  }

  template <Element kElement>
  TG_INLINE static Floats weights_at(const uint8_t* column, int64_t index) {
    if constexpr (kElement == Element::Float32) return read<Floats>(column + 4 * index);
    if constexpr (kElement == Element::Float16) return Isa::read_halves(column + 2 * index);
    return as<Floats>(as<typename Isa::Unsigned>(Isa::read_words16(column + 2 * index)) << 16);
  }

  template <Element kElement, int kSome>
  static void tile(const PanelJob& job, int64_t row, int64_t first) {
    Floats sums[kSome][kVectors] = {};
    const uint8_t* input = job.input + row * job.input_step;
    const uint8_t* column = job.weights;
    for (int64_t i = 0; i < job.depth; ++i, column += job.weights_step, input += 4) {
      Floats weights[kVectors];
      TG_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] =
          weights_at<kElement>(column, first + v * kLanes);
      TG_UNROLL for (int r = 0; r < kSome; ++r) {
        const Floats x = all<Floats>(read<float>(input + r * job.input_step));
        TG_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
            Isa::multiply_add(x, weights[v], sums[r][v]);
      }
    }
    store_tile<Isa>(sums, job.bias ? job.bias + 4 * first : nullptr,
                    job.output + row * job.output_step + 4 * first, job.output_step,
                    job.outputs - first);
  }
};

}  // namespace tg::kernels::simd
