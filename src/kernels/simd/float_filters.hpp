#pragma once

#include "kernels/float_kernels.hpp"
#include "kernels/simd/dense.hpp"

namespace tg::kernels::simd {

/// What float convolutions need besides the dense product.
template <class Isa>
class FloatFilters {
 public:
  using Floats = typename Isa::Floats;

  struct Products {
    using Sums = Floats;
    using Word = float;
    static constexpr int kSpare = 0;

    TG_INLINE static Sums add(Sums sums, Sums inputs, Sums weights) {
      return Isa::multiply_add(inputs, weights, sums);
    }
  };

  static void depthwise(const DepthwiseJob& job) {
    if (job.taps == 3) return job.stride == 1 ? slide<3, 1>(job) : slide<3, 2>(job);
    if (job.taps == 5) return job.stride == 1 ? slide<5, 1>(job) : slide<5, 2>(job);
    slide<1, 1>(job);
  }

  // The transforms are those for the points 0, 1, -1, 2, -2 and infinity.

  static void to_winograd(const WinogradJob& shared) {
    const WinogradJob job = shared;
    for (int64_t channel = 0; channel < job.channels; channel += kLanes) {
      Floats columns[kSide][kSide];
      for (int x = 0; x < kSide; ++x) {
        TG_UNROLL for (int y = 0; y < kSide; ++y) {
          columns[x][y] =
              load_floats<Isa>(job.from + y * job.row_step + x * job.pixel_step + channel * kWord,
                               job.channels - channel);
        }
        spread(columns[x]);
      }
      for (int y = 0; y < kSide; ++y) {
        Floats row[kSide];
        TG_UNROLL for (int x = 0; x < kSide; ++x) row[x] = columns[x][y];
        spread(row);
        TG_UNROLL for (int x = 0; x < kSide; ++x)
            write(job.to + (y * kSide + x) * job.plane_step + channel * kWord, row[x]);
      }
    }
  }

  static void from_winograd(const WinogradJob& shared) {
    const WinogradJob job = shared;
    for (int64_t channel = 0; channel < job.channels; channel += kLanes) {
      Floats columns[kSide][kSide];
      for (int x = 0; x < kSide; ++x) {
        TG_UNROLL for (int y = 0; y < kSide; ++y) columns[x][y] =
            read<Floats>(job.from + (y * kSide + x) * job.plane_step + channel * kWord);
        collect(columns[x]);
      }
      const Floats bias = read<Floats>(job.bias + channel * kWord);
      for (int y = 0; y < job.rows; ++y) {
        Floats row[kSide];
        TG_UNROLL for (int x = 0; x < kSide; ++x) row[x] = columns[x][y];
        collect(row);
        TG_UNROLL for (int x = 0; x < WinogradJob::kOutputs; ++x) {
          if (x >= job.columns) break;
          store_floats<Isa>(job.to + y * job.row_step + x * job.pixel_step + channel * kWord,
                            clamped<Isa>(row[x] + bias, job.min, job.max), job.channels - channel);
        }
      }
    }
  }

  static void expand_nibbles(const uint8_t* nibbles, const float* least, const float* scales,
                             int64_t depth, int64_t channels, uint8_t* weights) {
    using Ints = typename Isa::Ints;
    constexpr int kPerWord = 8;
    for (int64_t channel = 0; channel < channels; channel += kLanes) {
      // A nibble in the low mantissa bits of kWhole is a float already.
      const Floats offset = read<Floats>(least + channel) - kWhole;
      const Floats scale = read<Floats>(scales + channel);
      for (int64_t word = 0; word * kPerWord < depth; ++word) {
        const Ints packed = read<Ints>(nibbles + (word * channels + channel) * kWord);
        TG_UNROLL for (int i = 0; i < kPerWord; ++i) {
          const Floats steps = as<Floats>((packed >> 4 * i & 15) | as<int32_t>(kWhole)) + offset;
          write(weights + ((word * kPerWord + i) * channels + channel) * kWord, steps * scale);
        }
      }
    }
  }

 private:
  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kSide = WinogradJob::kInputs;
  static constexpr int kPixels = 8;

  TG_INLINE static Floats plus(Floats sum, float factor, Floats values) {
    return Isa::multiply_add(all<Floats>(factor), values, sum);
  }

  TG_INLINE static void spread(Floats (&d)[kSide]) {
    const Floats even_one = plus(d[4], -4, d[2]), odd_one = plus(d[3], -4, d[1]);
    const Floats even_two = d[4] - d[2], odd_two = d[3] - d[1];
    d[0] = plus(even_two, 4, d[0] - d[2]);
    d[5] = plus(d[5] - d[3], -4, odd_two);
    d[1] = even_one + odd_one;
    d[2] = even_one - odd_one;
    d[3] = plus(even_two, 2, odd_two);
    d[4] = plus(even_two, -2, odd_two);
  }

  /// Leaves the results in the first four entries of `m`.
  TG_INLINE static void collect(Floats (&m)[kSide]) {
    const Floats even_one = m[1] + m[2], odd_one = m[1] - m[2];
    const Floats even_two = m[3] + m[4], odd_two = m[3] - m[4];
    m[0] = m[0] + even_one + even_two;
    m[1] = plus(odd_one, 2, odd_two);
    m[2] = plus(even_one, 4, even_two);
    m[3] = plus(odd_one, 8, odd_two) + m[5];
  }

  template <int kTaps, int kStride>
  static void slide(const DepthwiseJob job) {
    int64_t first = 0;
    int64_t end = INT64_MAX;
    for (int64_t i = 0; i < job.line_count; ++i) {
      first = greater(first, job.lines[i].first);
      end = lesser(end, job.lines[i].end);
    }
    for (int64_t x = 0; x < job.width; x += kPixels) {
      const bool is_inside = x + kPixels <= job.width && x * kStride >= first &&
                             (x + kPixels - 1) * kStride + kTaps <= end;
      // The last vector overlaps the one before.
      for (int64_t next = 0; next < job.channels; next += kLanes) {
        const int64_t channel = lesser(next, job.channels - kLanes) * kWord;
        is_inside ? tile<kTaps, kStride, true>(job, x, channel)
                  : tile<kTaps, kStride, false>(job, x, channel);
      }
    }
  }

  /// Each input is loaded once, for all the pixels whose windows hold it.
  template <int kTaps, int kStride, bool kIsInside>
  TG_INLINE static void tile(const DepthwiseJob& job, int64_t x, int64_t channel) {
    constexpr int kPositions = (kPixels - 1) * kStride + kTaps;
    Floats sums[kPixels];
    TG_UNROLL for (Floats& sum : sums) sum = read<Floats>(job.weights + channel);
    for (const FilterLine* line = job.lines; line < job.lines + job.line_count; ++line) {
      Floats weights[kTaps];
      TG_UNROLL for (int t = 0; t < kTaps; ++t) weights[t] =
          read<Floats>(job.weights + line->weights + t * job.weight_step + channel);
      const int64_t first = line->first - x * kStride;
      const int64_t end = line->end - x * kStride;
      auto from = reinterpret_cast<uintptr_t>(job.input) + line->input +
                  x * kStride * job.position_step + channel;
      TG_UNROLL for (int at = 0; at < kPositions; ++at, from += job.position_step) {
        // Without this barrier the compiler keeps each position's offset, in more registers than
        // there are.
        asm("" : "+r"(from));
        if (!kIsInside && at >= end) break;
        if (!kIsInside && at < first) continue;
        const Floats input = read<Floats>(reinterpret_cast<const void*>(from));
        TG_UNROLL for (int t = 0; t < kTaps; ++t) {
          if (const int p = (at - t) / kStride; at >= t && (at - t) % kStride == 0 && p < kPixels)
            sums[p] = Isa::multiply_add(input, weights[t], sums[p]);
        }
      }
    }
    uint8_t* to = job.output + x * job.output_step + channel;
    TG_UNROLL for (int p = 0; p < kPixels; ++p) {
      if (!kIsInside && x + p >= job.width) break;
      write(to + p * job.output_step, clamped<Isa>(sums[p], job.min, job.max));
    }
  }
};

}  // namespace tg::kernels::simd
