#pragma once

#include "kernels/integer_kernels.hpp"
#include "kernels/simd/dense.hpp"

namespace tg::kernels::simd {

/// Integer sums of products, with `kElements` inputs in a word: 2, or 4 where `Isa` has
/// dot_bytes().
template <class Isa, int kElements>
class Dots {
 public:
  static constexpr DotKernels kernels(bool takes_signed = false) {
    return {kElements, takes_signed, Dense<Isa, Products>::kernel(), depthwise, stage, zip};
  }

 private:
  using Ints = typename Isa::Ints;
  using Bytes = typename Isa::Bytes;
  static constexpr int kLanes = Isa::kLanes;

  struct Products {
    using Sums = Ints;
    using Word = int32_t;
    static constexpr int kSpare = 1;

    TG_INLINE static Sums add(Sums sums, Sums inputs, Sums weights) {
      if constexpr (kElements == 4) {
        return Isa::dot_bytes(sums, inputs, weights);
      } else {
        return Isa::dot_pairs(sums, inputs, weights);
      }
    }
  };

  static void depthwise(const DepthwiseDotJob& job) {
    // A 3x3 filter has this many taps, and its weights then stay in registers.
    constexpr int kUsualTaps = 12 / kElements;
    job.tap_count == kUsualTaps ? slide<kUsualTaps>(job) : slide<0>(job);
  }

  /// The last vector of channels goes first, so that later stores overwrite its surplus lanes.
  template <int kTaps>
  static void slide(const DepthwiseDotJob job) {
    const int64_t tap_count = kTaps ? kTaps : job.tap_count;
    const int64_t sums_step = job.channels * kWord;
    for (int64_t vector = (job.channels - 1) / kLanes; vector >= 0; --vector) {
      const uint8_t* packed = job.weights + vector * (1 + tap_count) * Isa::kBytes;
      const auto weight = [&](int64_t tap) { return read<Ints>(packed + (1 + tap) * Isa::kBytes); };
      const Ints start = read<Ints>(packed);
      Ints held[kTaps + 1];
      int64_t offsets[kTaps + 1];
      TG_UNROLL for (int t = 0; t < kTaps; ++t) held[t] = weight(t), offsets[t] = job.taps[t];
      const uint8_t* from = job.input + vector * Isa::kBytes;
      uint8_t* to = job.sums + vector * Isa::kBytes;
      for (int64_t x = 0; x < job.pixels; x += kDepthwisePixels) {
        Ints sums[kDepthwisePixels];
        TG_UNROLL for (Ints& sum : sums) sum = start;
        const auto add = [&](int64_t offset, Ints weights) {
          TG_UNROLL for (int p = 0; p < kDepthwisePixels; ++p) sums[p] =
              Products::add(sums[p], read<Ints>(from + offset + p * job.pixel_step), weights);
        };
        TG_UNROLL for (int t = 0; t < kTaps; ++t) add(offsets[t], held[t]);
        for (int64_t t = kTaps; t < tap_count; ++t) add(job.taps[t], weight(t));
        TG_UNROLL for (int p = 0; p < kDepthwisePixels; ++p) write(to + p * sums_step, sums[p]);
        from += kDepthwisePixels * job.pixel_step;
        to += kDepthwisePixels * sums_step;
      }
    }
  }

  static void stage(const uint8_t* from, int bytes, uint8_t flip, int64_t count,
                    uint8_t* __restrict to) {
    if (bytes == 2) {
      __builtin_memcpy(to, from, 2 * count);
    } else if constexpr (kElements == 2) {
      for (int64_t i = 0; i < count; ++i) write<int16_t>(to + 2 * i, from[i] ^ flip);
    } else {
      for (int64_t i = 0; i < count; i += Isa::kBytes) {
        store_bytes<Isa>(to + i, load_bytes<Isa>(from + i, count - i) ^ static_cast<int8_t>(flip),
                         count - i);
      }
    }
  }

  static void zip(const uint8_t* const* given, int bytes, uint8_t flip, int64_t count,
                  uint8_t* __restrict to) {
    const uint8_t* rows[kElements];
    TG_UNROLL for (int r = 0; r < kElements; ++r) rows[r] = given[r];
    if constexpr (kElements == 4) {
      for (int64_t i = 0; i < count; i += Isa::kBytes) {
        Bytes lines[kElements];
        TG_UNROLL for (int r = 0; r < kElements; ++r) lines[r] =
            load_bytes<Isa>(rows[r] + i, count - i) ^ static_cast<int8_t>(flip);
        Isa::zip_bytes(lines, to + i * kWord);
      }
    } else if (bytes == 1) {
      for (int64_t i = 0; i < count; i += kLanes) {
        const Ints pairs = load_widened<Isa>(rows[0] + i, count - i) |
                           load_widened<Isa>(rows[1] + i, count - i) << 16;
        write(to + i * kWord, pairs ^ (flip << 16 | flip));
      }
    } else {
      for (int64_t i = 0; i < count; ++i) {
        write(to + i * kWord, read<int16_t>(rows[0] + 2 * i));
        write(to + i * kWord + 2, read<int16_t>(rows[1] + 2 * i));
      }
    }
  }
};

}  // namespace tg::kernels::simd
