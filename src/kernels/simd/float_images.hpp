#pragma once

#include "kernels/float_kernels.hpp"
#include "kernels/simd/vectors.hpp"

namespace tg::kernels::simd {

/// Pooling and resizing in floats. Both keep the order of the reference's arithmetic.
template <class Isa>
class FloatImages {
 public:
  static void pool(const PoolJob& job, Pooling kind, float min, float max) {
    if (kind == Pooling::Max) return maxima(job, min, max);
    sums(job, kind == Pooling::Average ? -0.0 : 0.0,
         kind == Pooling::Sum ? 1 : static_cast<double>(job.rows * job.columns), min, max);
  }

  /// The elements are floats or unsigned bytes.
  template <int kElement>
  static void blend(const BlendJob<float>& shared) {
    const BlendJob<float> job = shared;
    const int64_t count = job.in_width * job.channels;
    uint8_t* const upper = job.scratch;
    uint8_t* const lower = upper + count * kWord;
    weigh<kElement>(job.image + job.row.low * count * kElement, count, 1 - job.row.weight, upper);
    weigh<kElement>(job.image + job.row.high * count * kElement, count, job.row.weight, lower);
    const int64_t size = job.out_width * job.channels;
    for (int64_t x = 0; x < job.out_width; ++x) {
      const auto [left, right, across] = job.columns[x];
      for (int64_t channel = 0; channel < job.channels; channel += kLanes) {
        const auto at = [&](const uint8_t* row, int64_t column) {
          return read<Floats>(row + (column * job.channels + channel) * kWord);
        };
        const Floats mixed = at(upper, left) * (1 - across) + at(lower, left) * (1 - across) +
                             at(upper, right) * across + at(lower, right) * across;
        // Lanes past the pixel's end are overwritten by the next one.
        const int64_t first = x * job.channels + channel;
        if constexpr (kElement == 1) {
          const Ints whole = __builtin_convertvector(clamped<Isa>(mixed + 0.5F, 0, 255), Ints);
          store_low_bytes<Isa>(job.output + first, whole, size - first);
        } else {
          store_floats<Isa>(job.output + first * kWord, mixed, size - first);
        }
      }
    }
  }

 private:
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  static constexpr int kLanes = Isa::kLanes;

  template <int kElement>
  TG_INLINE static void weigh(const uint8_t* from, int64_t count, float weight, uint8_t* to) {
    for (int64_t i = 0; i < count; i += kLanes) {
      const Floats values =
          kElement == 1 ? __builtin_convertvector(load_widened<Isa>(from + i, count - i), Floats)
                        : load_floats<Isa>(from + i * kWord, count - i);
      write(to + i * kWord, values * weight);
    }
  }

  [[gnu::flatten]] static void maxima(const PoolJob job, float min, float max) {
    for_each_window<kLanes, kWord, kWord>(job, [&](const uint8_t* from, uint8_t* to, int64_t rest) {
      Floats most = load_floats<Isa>(from, rest);
      for_each_tap(job, from,
                   [&](auto* at) { most = Isa::at_least(most, load_floats<Isa>(at, rest)); });
      store_floats<Isa>(to, clamped<Isa>(most, min, max), rest);
    });
  }

  [[gnu::flatten]] static void sums(const PoolJob job, double start, double divisor, float min,
                                    float max) {
    using Doubles = typename Isa::Doubles;
    for_each_window<kLanes, kWord, kWord>(job, [&](const uint8_t* from, uint8_t* to, int64_t rest) {
      Doubles low = all<Doubles>(start), high = low;
      for_each_tap(job, from, [&](auto* at) {
        const Floats values = load_floats<Isa>(at, rest);
        low += Isa::template to_doubles<0>(values);
        high += Isa::template to_doubles<1>(values);
      });
      const typename Isa::HalfFloats halves[] = {
          __builtin_convertvector(low / divisor, typename Isa::HalfFloats),
          __builtin_convertvector(high / divisor, typename Isa::HalfFloats)};
      store_floats<Isa>(to, clamped<Isa>(read<Floats>(halves), min, max), rest);
    });
  }
};

}  // namespace tg::kernels::simd
