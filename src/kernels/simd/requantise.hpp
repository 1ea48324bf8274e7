#pragma once

#include "kernels/integer_kernels.hpp"
#include "kernels/simd/vectors.hpp"

namespace tg::kernels::simd {

/// Requantises 32-bit sums.
template <class Isa>
class Requantise {
 public:
  static void finish(const FinishJob& job) {
    for (int64_t first = 0; first < job.count; first += kGroup) {
      with_constant<4>((job.count - first + kLanes - 1) / kLanes, [&]<int kVectors>() {
        if (job.scales) return finish_real<kVectors>(job, first);
        const RequantiserParts& parts = job.parts;
        parts.lifts || parts.has_negatives || parts.has_offsets
            ? finish_fixed<kVectors, false>(job, first)
            : finish_fixed<kVectors, true>(job, first);
      });
    }
  }

  [[gnu::flatten]] static void arithmetic(const ByteArithmetic& f, const Lines& lines) {
    using Kind = ByteArithmetic::Kind;
    const Kind kind = f.kind;
    const int32_t zero_a = f.zero_points[0], zero_b = f.zero_points[1], zero = f.zero_points[2];
    if (f.is_real) {
      const float scale_a = f.scales[0], scale_b = f.scales[1], scale = f.scales[2];
      return combine(f, lines, [=](Ints a, Ints b) {
        const Floats x = __builtin_convertvector(a - zero_a, Floats) * scale_a;
        const Floats y = __builtin_convertvector(b - zero_b, Floats) * scale_b;
        const Floats real = kind == Kind::Add ? x + y : kind == Kind::Sub ? x - y : x * y;
        return nearest<Isa>(clamped<Isa>(real / scale, -256, 256)) + zero;
      });
    }
    const Lanes of_a(f.requantisers, 0), of_b(f.requantisers + 1, 0), last(f.requantisers + 2, 0);
    const RequantiserParts parts[] = {f.parts[0], f.parts[1], f.parts[2]};
    const int32_t raise = f.raise;
    combine(f, lines, [&](Ints a, Ints b) {
      if (kind == Kind::Mul) return last.apply((a - zero_a) * (b - zero_b) + raise, parts[2]);
      const Ints x = of_a.apply(a, parts[0]), y = of_b.apply(b, parts[1]);
      return last.apply((kind == Kind::Add ? x + y : x - y) + raise, parts[2]);
    });
  }

 private:
  using Floats = typename Isa::Floats;
  using Ints = typename Isa::Ints;
  using Unsigned = typename Isa::Unsigned;
  using Longs = typename Isa::Longs;
  using Bytes = typename Isa::Bytes;
  static constexpr int kLanes = Isa::kLanes;
  /// This many results fill a vector with bytes.
  static constexpr int kGroup = 4 * kLanes;

  /// One vector's part of a Requantiser.
  struct Lanes {
    Lanes() = default;
    TG_INLINE Lanes(const Requantiser* all, int64_t channel) {
      const Requantiser& r = all[channel / Requantiser::kChannels];
      const int64_t at = channel % Requantiser::kChannels;
      even = read<Unsigned>(r.multiplier + at);
      odd = as<Unsigned>(as<Longs>(even) >> 32);
      even_addend = read<Longs>(r.addend[0] + at / 2);
      odd_addend = read<Longs>(r.addend[1] + at / 2);
      shift = read<Ints>(r.shift + at);
      lift = read<Unsigned>(r.lift + at);
      negative_below = read<Ints>(r.negative_below + at);
      offset = read<Unsigned>(r.offset + at);
    }

    TG_INLINE Ints apply(Ints sums, RequantiserParts parts) const {
      const Unsigned lifted = parts.lifts ? as<Unsigned>(sums) << lift : as<Unsigned>(sums);
      Ints high = Isa::upper_halves(Isa::multiply_even(lifted, even) + even_addend,
                                    Isa::multiply_even(Isa::odd_lanes(lifted), odd) + odd_addend);
      if (parts.has_negatives)
        high = sums < negative_below ? as<Ints>(as<Unsigned>(high) - 1) : high;
      return parts.has_offsets ? as<Ints>(as<Unsigned>(high >> shift) + offset) : high >> shift;
    }

    Unsigned even, odd, lift, offset;
    Longs even_addend, odd_addend;
    Ints shift, negative_below;
  };

  /// Clamps, flips and stores signed bytes.
  struct ByteWriter {
    TG_INLINE ByteWriter(int32_t least, int32_t most, uint8_t flipped)
        : min(all<Bytes>(static_cast<int8_t>(least))),
          max(all<Bytes>(static_cast<int8_t>(most))),
          flip(all<Bytes>(static_cast<int8_t>(flipped))) {}

    template <int kVectors>
    TG_INLINE void store(uint8_t* to, const Ints (&r)[kVectors], int64_t count) const {
      const Bytes bytes = Isa::narrow(r[0], r[1 % kVectors], r[2 % kVectors], r[3 % kVectors]);
      store_bytes<Isa>(to, lesser(greater(bytes, min), max) ^ flip, count);
    }

    Bytes min, max, flip;
  };

  template <int kVectors, bool kIsPlain>
  static void finish_fixed(const FinishJob job, int64_t first) {
    Lanes lanes[kVectors];
    TG_UNROLL for (int v = 0; v < kVectors; ++v) lanes[v] =
        Lanes(job.requantisers, first + v * kLanes);
    const RequantiserParts parts = kIsPlain ? RequantiserParts{} : job.parts;
    const int64_t count = job.count - first;
    const auto result = [&](int64_t row, int v) {
      return lanes[v].apply(
          read<Ints>(job.sums + row * job.sums_step + (first + v * kLanes) * kWord), parts);
    };
    if (job.type == DType::I16 || job.type == DType::I32) {
      for (int64_t row = 0; row < job.rows; ++row) {
        TG_UNROLL for (int v = 0; v < kVectors; ++v)
            store_wide(job, row, first + v * kLanes, result(row, v));
      }
      return;
    }
    const ByteWriter writer(job.min, job.max, job.type == DType::U8 ? 128 : 0);
    for (int64_t row = 0; row < job.rows; ++row) {
      Ints results[kVectors];
      TG_UNROLL for (int v = 0; v < kVectors; ++v) results[v] = result(row, v);
      writer.store(job.output + row * job.output_step + first, results, count);
    }
  }

  [[gnu::noinline]] static void store_wide(const FinishJob& job, int64_t row, int64_t first,
                                           Ints results) {
    results = lesser(greater(results, all<Ints>(job.min)), all<Ints>(job.max));
    uint8_t* to = job.output + row * job.output_step;
    const int64_t count = lesser<int64_t>(job.count - first, kLanes);
    if (job.type == DType::I32)
      return store_floats<Isa>(to + first * kWord, as<Floats>(results), count);
    const auto halves = __builtin_convertvector(results, Vector<int16_t, 2 * kLanes>);
    copy_few<2 * kLanes>(to + 2 * first, reinterpret_cast<const uint8_t*>(&halves), 2 * count);
  }

  template <int kVectors>
  static void finish_real(const FinishJob job, int64_t first) {
    Floats scales[kVectors], shifts[kVectors];
    TG_UNROLL for (int v = 0; v < kVectors; ++v) {
      scales[v] = read<Floats>(job.scales + first + v * kLanes);
      shifts[v] = read<Floats>(job.shifts + first + v * kLanes);
    }
    const int64_t count = job.count - first;
    const ByteWriter writer(-128, 127, job.type == DType::U8 ? 128 : 0);
    for (int64_t row = 0; row < job.rows; ++row) {
      uint8_t* to = job.output + row * job.output_step;
      Floats reals[kVectors];
      TG_UNROLL for (int v = 0; v < kVectors; ++v) {
        const Ints sums = read<Ints>(job.sums + row * job.sums_step + (first + v * kLanes) * kWord);
        reals[v] = clamped<Isa>(__builtin_convertvector(sums, Floats) * scales[v] + shifts[v],
                                job.real_min, job.real_max);
      }
      if (job.type == DType::F32) {
        TG_UNROLL for (int v = 0; v < kVectors; ++v)
            store_floats<Isa>(to + (first + v * kLanes) * kWord, reals[v], count - v * kLanes);
        continue;
      }
      Ints results[kVectors];
      TG_UNROLL for (int v = 0; v < kVectors; ++v) results[v] =
          nearest<Isa>(reals[v]) + job.zero_point;
      writer.store(to + first, results, count);
    }
  }

  template <class Function>
  TG_INLINE static void combine(const ByteArithmetic& f, const Lines& lines,
                                const Function& function) {
    const ByteWriter writer(f.min, f.max, f.flips[2]);
    const auto operand = [](const uint8_t* line, bool is_single, int64_t i, int64_t rest) {
      return is_single ? all<Ints>(int32_t{*line}) : load_widened<Isa>(line + i, rest);
    };
    const bool single_a = lines.a.is_single, single_b = lines.b.is_single;
    const int32_t flip_a = f.flips[0], flip_b = f.flips[1];
    for_each_vector<kGroup>(lines, [&](auto* a, auto* b, auto* to, int64_t i, int64_t rest) {
      Ints results[4] = {};
      for (int v = 0; v * kLanes < rest; ++v) {
        results[v] = function(operand(a, single_a, i + v * kLanes, rest - v * kLanes) ^ flip_a,
                              operand(b, single_b, i + v * kLanes, rest - v * kLanes) ^ flip_b);
      }
      writer.store(to + i, results, rest);
    });
  }
};

}  // namespace tg::kernels::simd
