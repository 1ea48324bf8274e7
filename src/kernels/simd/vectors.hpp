#pragma once

#include <cstdint>

#include "base/half.hpp"
#include "kernels/line_job.hpp"

// The kernels in this folder are written once, in the compilers' vector types, over a struct `Isa`
// of primitives. Each instruction set's files instantiate them, with its compiler flags
// (layer.cmake). So they must not call inline functions of other headers, the standard library's
// included: the linker could pick such a copy for processors that lack those instructions.
#define TG_INLINE [[gnu::always_inline]] inline
#define TG_UNROLL _Pragma("GCC unroll 32")

namespace tg::kernels::simd {

template <class T, int kBytes>
struct VectorOf {
  typedef T Type __attribute__((vector_size(kBytes)));
};
template <class T, int kBytes>
using Vector = typename VectorOf<T, kBytes>::Type;

template <class T>
TG_INLINE T read(const void* at) {
  T value;
  __builtin_memcpy(&value, at, sizeof value);
  return value;
}

template <class T>
TG_INLINE void write(void* at, T value) {
  __builtin_memcpy(at, &value, sizeof value);
}

template <class To, class From>
TG_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

/// Puts `number` in every lane.
template <class V, class T>
TG_INLINE V all(T number) {
  return number - V{};
}

/// These functions take numbers and vectors. Each gives `a` if either operand is NaN.
template <class T>
TG_INLINE T lesser(T a, T b) {
  return b < a ? b : a;
}
template <class T>
TG_INLINE T greater(T a, T b) {
  return b > a ? b : a;
}

/// Copies fewer than 2 * kPiece bytes without a call.
template <int kPiece>
TG_INLINE void copy_few(uint8_t* to, const uint8_t* from, int64_t count) {
  count &= 2 * kPiece - 1;  // The mask tells the compiler that bound.
  if (count >= kPiece) {
    __builtin_memcpy(to, from, kPiece);
    __builtin_memcpy(to + count - kPiece, from + count - kPiece, kPiece);
  } else if constexpr (kPiece > 1) {
    copy_few<kPiece / 2>(to, from, count);
  }
}

/// Calls `body.operator()<n>()` for n = min(count, kMost), where count >= 1.
template <int kMost, class Body>
TG_INLINE void with_constant(int64_t count, const Body& body) {
  if constexpr (kMost > 1) {
    if (count < kMost) return with_constant<kMost - 1>(count, body);
  }
  body.template operator()<kMost>();
}

/// The types of vectors of `kSize` bytes, and each primitive in portable form. An instruction set
/// derives from this, and hides those that it has faster.
template <int kSize>
struct Portable {
  static constexpr int kBytes = kSize;
  static constexpr int kLanes = kSize / 4;
  static constexpr int kRegisters = 16;
  using Floats = Vector<float, kSize>;
  using Ints = Vector<int32_t, kSize>;
  using Unsigned = Vector<uint32_t, kSize>;
  using Longs = Vector<uint64_t, kSize>;
  using Bytes = Vector<int8_t, kSize>;
  using Doubles = Vector<double, kSize>;
  using HalfFloats = Vector<float, kSize / 2>;
  using Bytes16 = Vector<int8_t, 16>;

  /// Reads and writes the first `count` bytes, which are fewer than a vector's. The rest are 0.
  TG_INLINE static Bytes read_bytes(const uint8_t* at, int64_t count) {
    uint8_t bytes[kSize] = {};
    copy_few<kSize / 2>(bytes, at, count);
    return read<Bytes>(bytes);
  }
  TG_INLINE static void write_bytes(uint8_t* at, Bytes values, int64_t count) {
    uint8_t bytes[kSize];
    write(bytes, values);
    copy_few<kSize / 2>(at, bytes, count);
  }
  /// Reads only `count` words.
  TG_INLINE static Floats read_words(const uint8_t* at, int64_t count) {
    return as<Floats>(read_bytes(at, 4 * count));
  }
  TG_INLINE static void write_words(uint8_t* at, Floats values, int64_t count) {
    write_bytes(at, as<Bytes>(values), 4 * count);
  }

  TG_INLINE static Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }
  /// Each gives `value` if that is NaN.
  TG_INLINE static Floats at_least(Floats value, Floats min) { return greater(value, min); }
  TG_INLINE static Floats at_most(Floats value, Floats max) { return lesser(value, max); }
  TG_INLINE static Floats square_root(Floats values) {
    for (int i = 0; i < kLanes; ++i) values[i] = __builtin_sqrtf(values[i]);
    return values;
  }

  /// Takes the lower or the upper half of the lanes.
  template <int kHalf>
  TG_INLINE static Doubles to_doubles(Floats values) {
    return __builtin_convertvector(
        read<HalfFloats>(reinterpret_cast<const uint8_t*>(&values) + kHalf * kSize / 2), Doubles);
  }
  /// These two convert between floats and kLanes float16 in memory, rounding to even.
  TG_INLINE static Floats read_halves(const uint8_t* at) {
    Floats values{};
    for (int i = 0; i < kLanes; ++i) values[i] = static_cast<float>(read<Half>(at + 2 * i));
    return values;
  }
  TG_INLINE static void write_halves(uint8_t* at, Floats values) {
    for (int i = 0; i < kLanes; ++i) write(at + 2 * i, static_cast<Half>(values[i]));
  }

  /// Widens the first kLanes bytes, which it reads as unsigned.
  TG_INLINE static Ints widen(Bytes bytes) {
    return __builtin_convertvector(read<Vector<uint8_t, kLanes>>(&bytes), Ints);
  }
  TG_INLINE static Ints read_widened(const uint8_t* at) {
    return __builtin_convertvector(read<Vector<uint8_t, kLanes>>(at), Ints);
  }
  /// Widens kLanes uint16 in memory.
  TG_INLINE static Ints read_words16(const uint8_t* at) {
    return __builtin_convertvector(read<Vector<uint16_t, 2 * kLanes>>(at), Ints);
  }
  TG_INLINE static Vector<int8_t, kLanes> low_bytes(Ints values) {
    return __builtin_convertvector(values, Vector<int8_t, kLanes>);
  }
  /// Makes words of four bytes, one from each of `rows`.
  TG_INLINE static void zip_bytes(const Bytes (&rows)[4], uint8_t* to) {
    for (int i = 0; i < 4 * kSize; ++i) to[i] = static_cast<uint8_t>(rows[i % 4][i / 4]);
  }
  /// Narrows all lanes to bytes, in their order and with saturation.
  TG_INLINE static Bytes narrow(Ints a, Ints b, Ints c, Ints d) {
    const Ints parts[] = {a, b, c, d};
    Bytes bytes{};
    for (int i = 0; i < kSize; ++i)
      bytes[i] = static_cast<int8_t>(lesser(greater(parts[i / kLanes][i % kLanes], -128), 127));
    return bytes;
  }

  /// Moves the odd lanes into the even ones. The other lanes may hold anything.
  TG_INLINE static Unsigned odd_lanes(Unsigned values) {
    return as<Unsigned>(as<Longs>(values) >> 32);
  }
  /// The products of the even lanes.
  TG_INLINE static Longs multiply_even(Unsigned a, Unsigned b) {
    return (as<Longs>(a) & UINT32_MAX) * (as<Longs>(b) & UINT32_MAX);
  }
  TG_INLINE static Ints upper_halves(Longs even, Longs odd) {
    return as<Ints>(even >> 32 | (odd >> 32 << 32));
  }
  /// Adds, in each lane, the products of its two int16. Sums wrap.
  TG_INLINE static Ints dot_pairs(Ints sums, Ints inputs, Ints weights) {
    const auto low = [](Ints pairs) { return as<Ints>(as<Unsigned>(pairs) << 16) >> 16; };
    return as<Ints>(as<Unsigned>(sums) + as<Unsigned>(low(inputs) * low(weights)) +
                    as<Unsigned>((inputs >> 16) * (weights >> 16)));
  }

  TG_INLINE static Bytes16 pick(Bytes16 bytes, Bytes16 picks) {
    Bytes16 picked{};
    for (int i = 0; i < 16; ++i) picked[i] = picks[i] < 0 ? int8_t{0} : bytes[picks[i]];
    return picked;
  }
  /// The table has 256 entries.
  TG_INLINE static Bytes look_up(const uint8_t* table, Bytes indices) {
    for (int i = 0; i < kSize; ++i)
      indices[i] = static_cast<int8_t>(table[static_cast<uint8_t>(indices[i])]);
    return indices;
  }
};

/// Reads the first `count` bytes at `at`, or a whole vector if there are more.
template <class Isa>
TG_INLINE typename Isa::Bytes load_bytes(const uint8_t* at, int64_t count) {
  return count >= Isa::kBytes ? read<typename Isa::Bytes>(at) : Isa::read_bytes(at, count);
}

template <class Isa>
TG_INLINE void store_bytes(uint8_t* at, typename Isa::Bytes values, int64_t count) {
  count >= Isa::kBytes ? write(at, values) : Isa::write_bytes(at, values, count);
}

/// Reads the first `count` words, or a whole vector if there are more.
template <class Isa>
TG_INLINE typename Isa::Floats load_floats(const uint8_t* at, int64_t count) {
  return count >= Isa::kLanes ? read<typename Isa::Floats>(at) : Isa::read_words(at, count);
}

template <class Isa>
TG_INLINE void store_floats(uint8_t* at, typename Isa::Floats values, int64_t count) {
  count >= Isa::kLanes ? write(at, values) : Isa::write_words(at, values, count);
}

/// Writes the first `count` results of each row of a tile, plus the bias unless that is null.
template <class Isa, int kRows, int kVectors>
TG_INLINE void store_tile(const typename Isa::Floats (&sums)[kRows][kVectors], const uint8_t* bias,
                          uint8_t* to, int64_t row_step, int64_t count) {
  TG_UNROLL for (int v = 0; v < kVectors; ++v) {
    const int64_t rest = count - v * Isa::kLanes;
    if (rest <= 0) break;
    const auto shift =
        bias ? load_floats<Isa>(bias + v * Isa::kBytes, rest) : typename Isa::Floats{};
    TG_UNROLL for (int r = 0; r < kRows; ++r)
        store_floats<Isa>(to + r * row_step + v * Isa::kBytes, sums[r][v] + shift, rest);
  }
}

/// Reads up to `count` unsigned bytes, one into each lane.
template <class Isa>
TG_INLINE typename Isa::Ints load_widened(const uint8_t* at, int64_t count) {
  if (count < Isa::kLanes) return Isa::widen(Isa::read_bytes(at, count));
  return Isa::read_widened(at);
}

/// Writes the low byte of up to `count` lanes.
template <class Isa>
TG_INLINE void store_low_bytes(uint8_t* at, typename Isa::Ints values, int64_t count) {
  const auto bytes = Isa::low_bytes(values);
  copy_few<Isa::kLanes>(at, reinterpret_cast<const uint8_t*>(&bytes),
                        lesser<int64_t>(count, Isa::kLanes));
}

template <class Isa>
TG_INLINE typename Isa::Floats clamped(typename Isa::Floats values, float min, float max) {
  using Floats = typename Isa::Floats;
  return Isa::at_most(Isa::at_least(values, all<Floats>(min)), all<Floats>(max));
}

/// A float of this size has no bits for a fraction.
inline constexpr float kWhole = 0x1.8p23F;

/// Rounds values under 2^22 to the nearest integers, ties to even.
template <class Isa>
TG_INLINE typename Isa::Ints nearest(typename Isa::Floats values) {
  return as<typename Isa::Ints>(as<typename Isa::Unsigned>(values + kWhole) - as<uint32_t>(kWhole));
}

/// Combines all lanes, by halves.
template <class T, int kSize, class Combine>
TG_INLINE T fold_lanes(Vector<T, kSize> values, const Combine& combine) {
  if constexpr (kSize == 2 * sizeof(T)) {
    return combine(values[0], values[1]);
  } else {
    struct Halves {
      Vector<T, kSize / 2> low, high;
    };
    const auto halves = as<Halves>(values);
    return fold_lanes<T, kSize / 2>(combine(halves.low, halves.high), combine);
  }
}

/// Calls `visit(a, b, output, i, rest)` for every `kStep`th element i of each line.
template <int kStep, class Visit>
TG_INLINE void for_each_vector(const Lines lines, const Visit& visit) {
  for (int64_t row = 0; row < lines.rows; ++row) {
    const uint8_t* a = lines.a.data + row * lines.a.row_step;
    const uint8_t* b = lines.b.data + row * lines.b.row_step;
    uint8_t* output = lines.output + row * lines.output_row_step;
    int64_t i = 0;
    for (; i + kStep <= lines.count; i += kStep) visit(a, b, output, i, int64_t{kStep});
    if (i < lines.count) visit(a, b, output, i, lines.count - i);
  }
}

/// Calls `visit(window, output, rest)` for every `kStep`th channel of each output pixel. The sizes
/// are those of an input and an output element.
template <int kStep, int kIn, int kOut, class Visit>
TG_INLINE void for_each_window(const PoolJob& job, const Visit& visit) {
  const Lines pixels{{job.input, job.pixel_step}, {},         job.output,
                     job.channels * kOut,         job.pixels, job.channels};
  for_each_vector<kStep>(pixels, [&](auto* from, auto*, auto* to, int64_t i, int64_t rest) {
    visit(from + i * kIn, to + i * kOut, rest);
  });
}

template <class Visit>
TG_INLINE void for_each_tap(const PoolJob& job, const uint8_t* window, const Visit& visit) {
  for (int64_t y = 0; y < job.rows; ++y) {
    for (int64_t x = 0; x < job.columns; ++x)
      visit(window + y * job.row_step + x * job.column_step);
  }
}

/// Gives each lane its own index.
template <class Isa>
TG_INLINE typename Isa::Ints lane_numbers() {
  constexpr int32_t kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return read<typename Isa::Ints>(kNumbers);
}

}  // namespace tg::kernels::simd
