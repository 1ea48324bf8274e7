#pragma once

#include <immintrin.h>

#include "kernels/simd/vectors.hpp"

namespace tg::kernels::simd {

/// This instruction set also needs FMA and F16C.
struct Avx2 : Portable<32> {
  TG_INLINE static __m256i first_words(int64_t count) {
    return __m256i(lane_numbers<Avx2>() < static_cast<int32_t>(count));
  }
  TG_INLINE static Floats read_words(const uint8_t* at, int64_t count) {
    return _mm256_maskload_ps(reinterpret_cast<const float*>(at), first_words(count));
  }
  /// A masked store is very slow on AMD's processors.
  TG_INLINE static void write_words(uint8_t* at, Floats values, int64_t count) {
    write_bytes(at, Bytes(values), 4 * count);
  }
  TG_INLINE static Bytes read_bytes(const uint8_t* at, int64_t count) {
    return count % 4 == 0 ? Bytes(read_words(at, count / 4)) : Portable::read_bytes(at, count);
  }

  TG_INLINE static Floats multiply_add(Floats a, Floats b, Floats c) {
    return _mm256_fmadd_ps(a, b, c);
  }
  TG_INLINE static Floats at_least(Floats value, Floats min) { return _mm256_max_ps(min, value); }
  TG_INLINE static Floats at_most(Floats value, Floats max) { return _mm256_min_ps(max, value); }
  TG_INLINE static Floats square_root(Floats values) { return _mm256_sqrt_ps(values); }
  template <int kHalf>
  TG_INLINE static Doubles to_doubles(Floats values) {
    return _mm256_cvtps_pd(_mm256_extractf128_ps(values, kHalf));
  }
  TG_INLINE static Floats read_halves(const uint8_t* at) {
    return _mm256_cvtph_ps(read<__m128i>(at));
  }
  TG_INLINE static void write_halves(uint8_t* at, Floats values) {
    write(at, _mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  }

  TG_INLINE static Ints widen(Bytes bytes) {
    return Ints(_mm256_cvtepu8_epi32(_mm256_castsi256_si128(__m256i(bytes))));
  }
  TG_INLINE static Ints read_widened(const uint8_t* at) {
    return Ints(_mm256_cvtepu8_epi32(_mm_cvtsi64_si128(read<int64_t>(at))));
  }
  TG_INLINE static Ints read_words16(const uint8_t* at) {
    return Ints(_mm256_cvtepu16_epi32(read<__m128i>(at)));
  }
  TG_INLINE static int64_t low_bytes(Ints values) {
    const __m256i fours = _mm256_shuffle_epi8(__m256i(values), _mm256_set1_epi32(0x0c080400));
    return _mm_unpacklo_epi32(_mm256_castsi256_si128(fours), _mm256_extracti128_si256(fours, 1))[0];
  }
  // Packing and unpacking keep to 128-bit halves, for which one permutation makes up.
  TG_INLINE static void zip_bytes(const Bytes (&rows)[4], uint8_t* to) {
    __m256i r[4];
    TG_UNROLL for (int i = 0; i < 4; ++i) r[i] =
        _mm256_permutevar8x32_epi32(__m256i(rows[i]), _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
    const __m256i low[] = {_mm256_unpacklo_epi8(r[0], r[1]), _mm256_unpacklo_epi8(r[2], r[3])};
    const __m256i high[] = {_mm256_unpackhi_epi8(r[0], r[1]), _mm256_unpackhi_epi8(r[2], r[3])};
    write(to, _mm256_unpacklo_epi16(low[0], low[1]));
    write(to + kBytes, _mm256_unpackhi_epi16(low[0], low[1]));
    write(to + 2 * kBytes, _mm256_unpacklo_epi16(high[0], high[1]));
    write(to + 3 * kBytes, _mm256_unpackhi_epi16(high[0], high[1]));
  }
  TG_INLINE static Bytes narrow(Ints a, Ints b, Ints c, Ints d) {
    const __m256i packed = _mm256_packs_epi16(_mm256_packs_epi32(__m256i(a), __m256i(b)),
                                              _mm256_packs_epi32(__m256i(c), __m256i(d)));
    return Bytes(_mm256_permutevar8x32_epi32(packed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
  }

  TG_INLINE static Longs multiply_even(Unsigned a, Unsigned b) {
    return Longs(_mm256_mul_epu32(__m256i(a), __m256i(b)));
  }
  TG_INLINE static Ints upper_halves(Longs even, Longs odd) {
    return Ints(_mm256_blend_epi32(__m256i(even >> 32), __m256i(odd), 0b10101010));
  }
  TG_INLINE static Ints dot_pairs(Ints sums, Ints inputs, Ints weights) {
    sums = Ints(Unsigned(sums) + Unsigned(_mm256_madd_epi16(__m256i(inputs), __m256i(weights))));
    // Keeps each product next to its addition, so that one spare register is enough.
    asm volatile("" : "+x"(sums));
    return sums;
  }

  TG_INLINE static Bytes16 pick(Bytes16 bytes, Bytes16 picks) {
    return Bytes16(_mm_shuffle_epi8(__m128i(bytes), __m128i(picks)));
  }
  /// Looks up sixteen entries at a time. Saturation sets the sign of all other indices, which picks
  /// zero.
  TG_INLINE static Bytes look_up(const uint8_t* table, Bytes indices) {
    __m256i found{};
    TG_UNROLL for (int first = 0; first < 256; first += 16) {
      const __m256i picks =
          _mm256_adds_epu8(__m256i(indices ^ static_cast<int8_t>(first)), _mm256_set1_epi8(0x70));
      found |=
          _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(read<__m128i>(table + first)), picks);
    }
    return Bytes(found);
  }
};

}  // namespace tg::kernels::simd
