#pragma once

#include "kernels/simd/block_products.hpp"
#include "kernels/simd/byte_lines.hpp"
#include "kernels/simd/dots.hpp"
#include "kernels/simd/requantise.hpp"

namespace tg::kernels::simd {

/// `Isa` must have internal linkage, and so will the kernels.
template <class Isa>
constexpr IntegerKernels integer_kernels(const DotKernels* bytes = nullptr) {
  using Along = ByteLines<Isa>;
  return {.words = Dots<Isa, 2>::kernels(),
          .bytes = bytes,
          .finish = Requantise<Isa>::finish,
          .arithmetic = Requantise<Isa>::arithmetic,
          .copy = Along::copy,
          .look_up = Along::look_up,
          .pick = Along::pick,
          .transpose = Along::transpose,
          .max_pool = Along::max_pool,
          .sum_pool = Along::sum_pool,
          .arg_max = Along::arg_max,
          .blend_signed_bytes = Along::blend,
          .blocks = BlockProducts<Isa>::kernels()};
}

}  // namespace tg::kernels::simd
