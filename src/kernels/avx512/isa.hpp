#pragma once

#include <immintrin.h>

#include "kernels/simd/vectors.hpp"

namespace tg::kernels::simd {

/// This instruction set needs AVX-512 F, BW, DQ and VL.
struct Avx512 : Portable<64> {
  static constexpr int kRegisters = 32;

  TG_INLINE static uint64_t first(int64_t count) { return (uint64_t{1} << count) - 1; }
  TG_INLINE static Bytes read_bytes(const uint8_t* at, int64_t count) {
    return Bytes(_mm512_maskz_loadu_epi8(first(count), at));
  }
  TG_INLINE static void write_bytes(uint8_t* at, Bytes values, int64_t count) {
    _mm512_mask_storeu_epi8(at, first(count), __m512i(values));
  }
  TG_INLINE static Floats read_words(const uint8_t* at, int64_t count) {
    return _mm512_maskz_loadu_ps(static_cast<__mmask16>(first(count)), at);
  }
  TG_INLINE static void write_words(uint8_t* at, Floats values, int64_t count) {
    _mm512_mask_storeu_ps(at, static_cast<__mmask16>(first(count)), values);
  }

  TG_INLINE static Floats multiply_add(Floats a, Floats b, Floats c) {
    return _mm512_fmadd_ps(a, b, c);
  }
  TG_INLINE static Floats at_least(Floats value, Floats min) { return _mm512_max_ps(min, value); }
  TG_INLINE static Floats at_most(Floats value, Floats max) { return _mm512_min_ps(max, value); }
  TG_INLINE static Floats square_root(Floats values) { return _mm512_sqrt_ps(values); }
  template <int kHalf>
  TG_INLINE static Doubles to_doubles(Floats values) {
    return _mm512_cvtps_pd(_mm512_extractf32x8_ps(values, kHalf));
  }
  TG_INLINE static Floats read_halves(const uint8_t* at) {
    return _mm512_cvtph_ps(read<__m256i>(at));
  }
  TG_INLINE static void write_halves(uint8_t* at, Floats values) {
    write(at, _mm512_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
  }

  TG_INLINE static Ints widen(Bytes bytes) {
    return Ints(_mm512_cvtepu8_epi32(_mm512_castsi512_si128(__m512i(bytes))));
  }
  TG_INLINE static Ints read_widened(const uint8_t* at) {
    return Ints(_mm512_cvtepu8_epi32(read<__m128i>(at)));
  }
  TG_INLINE static Ints read_words16(const uint8_t* at) {
    return Ints(_mm512_cvtepu16_epi32(read<__m256i>(at)));
  }
  TG_INLINE static __m128i low_bytes(Ints values) { return _mm512_cvtepi32_epi8(__m512i(values)); }
  /// Packing and unpacking work within 128-bit quarters. This permutation restores the order.
  TG_INLINE static __m512i across_quarters(__m512i words) {
    return _mm512_permutexvar_epi32(
        _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), words);
  }
  TG_INLINE static void zip_bytes(const Bytes (&rows)[4], uint8_t* to) {
    __m512i r[4];
    TG_UNROLL for (int i = 0; i < 4; ++i) r[i] = across_quarters(__m512i(rows[i]));
    const __m512i low[] = {_mm512_unpacklo_epi8(r[0], r[1]), _mm512_unpacklo_epi8(r[2], r[3])};
    const __m512i high[] = {_mm512_unpackhi_epi8(r[0], r[1]), _mm512_unpackhi_epi8(r[2], r[3])};
    write(to, _mm512_unpacklo_epi16(low[0], low[1]));
    write(to + kBytes, _mm512_unpackhi_epi16(low[0], low[1]));
    write(to + 2 * kBytes, _mm512_unpacklo_epi16(high[0], high[1]));
    write(to + 3 * kBytes, _mm512_unpackhi_epi16(high[0], high[1]));
  }
  TG_INLINE static Bytes narrow(Ints a, Ints b, Ints c, Ints d) {
    return Bytes(across_quarters(_mm512_packs_epi16(_mm512_packs_epi32(__m512i(a), __m512i(b)),
                                                    _mm512_packs_epi32(__m512i(c), __m512i(d)))));
  }

  TG_INLINE static Longs multiply_even(Unsigned a, Unsigned b) {
    return Longs(_mm512_mul_epu32(__m512i(a), __m512i(b)));
  }
  TG_INLINE static Ints upper_halves(Longs even, Longs odd) {
    return Ints(_mm512_mask_shuffle_epi32(__m512i(odd), 0x5555, __m512i(even), _MM_PERM_DDBB));
  }

  TG_INLINE static Bytes16 pick(Bytes16 bytes, Bytes16 picks) {
    return Bytes16(_mm_shuffle_epi8(__m128i(bytes), __m128i(picks)));
  }
  /// Finds the pair of entries and then the entry, once for the even bytes and once for the odd.
  TG_INLINE static Bytes look_up(const uint8_t* table, Bytes indices) {
    using Shorts = Vector<uint16_t, kBytes>;
    const auto entries = [&](Shorts index) {
      const auto half = [&](int at) {
        return Shorts(_mm512_permutex2var_epi16(read<__m512i>(table + at), __m512i(index >> 1),
                                                read<__m512i>(table + at + kBytes)));
      };
      const Shorts pair = (index & 128) != 0 ? half(128) : half(0);
      return (index & 1) != 0 ? pair >> 8 : pair;
    };
    return Bytes((entries(Shorts(indices)) & 255) | entries(Shorts(indices) >> 8) << 8);
  }
};

}  // namespace tg::kernels::simd
