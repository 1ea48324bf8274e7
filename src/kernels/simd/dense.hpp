#pragma once

#include "kernels/dense_job.hpp"
#include "kernels/simd/vectors.hpp"

namespace tg::kernels::simd {

/// `Products` has the type of the `Sums`, the `Word` of an input, add(sums, inputs, weights), and
/// the number of registers that this needs besides: `kSpare`.
template <class Isa, class Products>
class Dense {
 public:
  static constexpr DenseKernel kernel() {
    return {kLanes, kMostVectors, pixels(kMostVectors), run};
  }

 private:
  using Sums = typename Products::Sums;
  using Word = typename Products::Word;
  static constexpr bool kIsFloat = Word(0.5) != 0;
  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kMostVectors = Isa::kRegisters == 32 ? 4 : 3 - Products::kSpare;

  /// Gives the most pixels that leave registers for the weights and one input.
  static constexpr int pixels(int vectors) {
    const int most = (Isa::kRegisters - vectors - 1 - Products::kSpare) / vectors;
    return most < 8 ? most : 8;
  }

  static void run(const DenseJob& job) {
    with_constant<kMostVectors>((job.channels + kLanes - 1) / kLanes,
                                [&]<int kVectors>() { panel<kVectors>(job); });
  }

  /// The job is a copy, so that the compiler knows that writing outputs does not change it.
  template <int kVectors>
  static void panel(const DenseJob job) {
    constexpr int kPixels = pixels(kVectors);
    auto upcoming = reinterpret_cast<uintptr_t>(job.upcoming);
    int64_t first = 0;
    if constexpr (kVectors == kMostVectors) {
      for (; job.upcoming && first + kPixels <= job.pixels; first += kPixels)
        tile<kVectors, kPixels, true>(job, first, upcoming);
    }
    for (; first + kPixels <= job.pixels; first += kPixels)
      tile<kVectors, kPixels>(job, first, upcoming);
    if constexpr (kPixels > 4) {
      for (; first + 4 <= job.pixels; first += 4) tile<kVectors, 4>(job, first, upcoming);
    }
    for (; first + 2 <= job.pixels; first += 2) tile<kVectors, 2>(job, first, upcoming);
    if (first < job.pixels) tile<kVectors, 1>(job, first, upcoming);
  }

  template <int kVectors>
  TG_INLINE static int64_t channels_in(const DenseJob& job, int vector) {
    return vector + 1 < kVectors ? kLanes : job.channels - vector * kLanes;
  }

  template <int kVectors>
  TG_INLINE static Sums first_sums(const DenseJob& job, int64_t pixel, int vector) {
    if constexpr (kIsFloat) {
      if (!job.start) {
        return load_floats<Isa>(job.output + pixel * job.output_step + vector * Isa::kBytes,
                                channels_in<kVectors>(job, vector));
      }
    }
    return read<Sums>(job.start + vector * Isa::kBytes);
  }

  template <int kVectors, int kPixels, bool kFetches = false>
  TG_INLINE static void tile(const DenseJob& job, int64_t first, uintptr_t& upcoming) {
    const uint8_t* windows[kPixels];
    Sums sums[kPixels][kVectors];
    TG_UNROLL for (int p = 0; p < kPixels; ++p) {
      windows[p] = job.input + job.windows[first + p];
      TG_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] =
          first_sums<kVectors>(job, first + p, v);
    }
    const uint8_t* next = job.weights;
    const Run* run = job.runs;
    do {
      int64_t at = run->offset;
      const int64_t end = at + run->words * kWord;
      do {
        Sums weights[kVectors];
        TG_UNROLL for (int v = 0; v < kVectors; ++v) weights[v] =
            read<Sums>(next + v * Isa::kBytes);
        next += kVectors * Isa::kBytes;
        if constexpr (kFetches) {
          __builtin_prefetch(reinterpret_cast<const void*>(upcoming), 0, 2);
          upcoming += job.upcoming_step;
        }
        TG_UNROLL for (int p = 0; p < kPixels; ++p) {
          const Sums input = all<Sums>(read<Word>(windows[p] + at));
          TG_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] =
              Products::add(sums[p][v], input, weights[v]);
        }
      } while ((at += kWord) < end);
    } while (++run < job.runs + job.run_count);
    finish<kVectors, kPixels>(job, first, sums);
  }

  template <int kVectors, int kPixels>
  TG_INLINE static void finish(const DenseJob& job, int64_t first,
                               Sums (&sums)[kPixels][kVectors]) {
    if constexpr (!kIsFloat) {
      using Unsigned = typename Isa::Unsigned;
      if (job.window_sums) {
        TG_UNROLL for (int p = 0; p < kPixels; ++p) {
          const auto total = static_cast<uint32_t>(job.window_sums[first + p]);
          TG_UNROLL for (int v = 0; v < kVectors; ++v) sums[p][v] = as<Sums>(
              as<Unsigned>(sums[p][v]) + read<Unsigned>(job.weight_offsets + v * kLanes) * total);
        }
      }
    }
    TG_UNROLL for (int p = 0; p < kPixels; ++p) {
      uint8_t* to = job.output + (first + p) * job.output_step;
      TG_UNROLL for (int v = 0; v < kVectors; ++v) {
        if constexpr (kIsFloat) {
          store_floats<Isa>(to + v * Isa::kBytes, clamped<Isa>(sums[p][v], job.min, job.max),
                            channels_in<kVectors>(job, v));
        } else {
          write(to + v * Isa::kBytes, sums[p][v]);
        }
      }
    }
  }
};

}  // namespace tg::kernels::simd
