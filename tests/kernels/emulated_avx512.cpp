// The AVX-512 kernels on SIMDe, for processors that have only AVX2.
#ifdef __x86_64__

#include <immintrin.h>

#define SIMDE_X86_AVX512F_ENABLE_NATIVE_ALIASES
#define SIMDE_X86_AVX512BW_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/max.h>
#include <simde/x86/avx512/min.h>
#include <simde/x86/avx512/mov.h>
#include <simde/x86/avx512/mul.h>
#include <simde/x86/avx512/packs.h>
#include <simde/x86/avx512/permutex2var.h>
#include <simde/x86/avx512/permutexvar.h>
#include <simde/x86/avx512/setr.h>
#include <simde/x86/avx512/sqrt.h>
#include <simde/x86/avx512/unpackhi.h>
#include <simde/x86/avx512/unpacklo.h>

#include "kernels/simd/vectors.hpp"

// What Debian 12's SIMDe lacks.
namespace {

using tg::kernels::simd::as;
using tg::kernels::simd::Vector;
using Words = Vector<int32_t, 64>;

template <class Half>
struct Halves {
  Half parts[2];
};

/// Copies the elements of `size` bytes that `mask` has.
void copy_masked(void* to, const void* from, uint64_t mask, int size) {
  for (int at = 0; mask != 0; at += size, mask >>= 1) {
    if (mask & 1)
      __builtin_memcpy(static_cast<char*>(to) + at, static_cast<const char*>(from) + at, size);
  }
}

__m512i load_masked(const void* from, uint64_t mask, int size) {
  __m512i values{};
  copy_masked(&values, from, mask, size);
  return values;
}

void store_masked(void* to, uint64_t mask, __m512i values, int size) {
  copy_masked(to, &values, mask, size);
}

__m512i shuffle_words(__m512i values, int order) {
  Words picked{};
  for (int i = 0; i < 16; ++i) picked[i] = Words(values)[i / 4 * 4 + (order >> i % 4 * 2 & 3)];
  return __m512i(picked);
}

__m512 from_halves(__m256i values) {
  const auto [parts] = as<Halves<Vector<long long, 16>>>(values);
  return as<__m512>(
      Halves<Vector<float, 32>>{{_mm256_cvtph_ps(parts[0]), _mm256_cvtph_ps(parts[1])}});
}

template <int kRounding>
__m256i to_halves(__m512 values) {
  const auto [parts] = as<Halves<Vector<float, 32>>>(values);
  return _mm256_setr_m128i(_mm256_cvtps_ph(parts[0], kRounding),
                           _mm256_cvtps_ph(parts[1], kRounding));
}

}  // namespace

#undef _mm512_cvtps_ph
#undef _mm512_extractf32x8_ps
#undef _mm512_mask_shuffle_epi32
#define _mm512_maskz_loadu_epi8(mask, at) load_masked(at, mask, 1)
#define _mm512_maskz_loadu_ps(mask, at) __m512(load_masked(at, mask, 4))
#define _mm512_mask_storeu_epi8(at, mask, values) store_masked(at, mask, values, 1)
#define _mm512_mask_storeu_ps(at, mask, values) store_masked(at, mask, __m512i(values), 4)
#define _mm512_mask_shuffle_epi32(others, mask, values, order) \
  simde_mm512_mask_mov_epi32(others, mask, shuffle_words(values, order))
#define _mm512_extractf32x8_ps(values, half) as<Halves<Vector<float, 32>>>(values).parts[half]
#define _mm512_cvtps_pd(values) __builtin_convertvector(values, __m512d)
#define _mm512_cvtph_ps ::from_halves
#define _mm512_cvtps_ph(values, rounding) ::to_halves<rounding>(values)
#define _mm512_cvtepu8_epi32(bytes) __builtin_convertvector(as<Vector<uint8_t, 16>>(bytes), Words)
#define _mm512_cvtepu16_epi32(words) __builtin_convertvector(as<Vector<uint16_t, 32>>(words), Words)
#define _mm512_cvtepi32_epi8(values) \
  __m128i(__builtin_convertvector(Words(values), Vector<int8_t, 16>))

#include "kernels/avx512/isa.hpp"
#include "kernels/simd/floats.hpp"
#include "kernels/simd/integers.hpp"

namespace tg::kernels {
namespace {

struct Isa : simd::Avx512 {
  static Ints dot_pairs(Ints sums, Ints inputs, Ints weights) {
    return Ints(simde_mm512_dpwssd_epi32(__m512i(sums), __m512i(inputs), __m512i(weights)));
  }
  static Ints dot_bytes(Ints sums, Ints inputs, Ints weights) {
    return Ints(simde_mm512_dpbusd_epi32(__m512i(sums), __m512i(inputs), __m512i(weights)));
  }
};

constexpr DotKernels kBytes = simd::Dots<Isa, 4>::kernels();

}  // namespace

extern constinit const FloatKernels kEmulatedAvx512Floats = simd::float_kernels<Isa>(&kAvx2Floats);
extern constinit const IntegerKernels kEmulatedAvx512Integers = simd::integer_kernels<Isa>();
extern constinit const IntegerKernels kEmulatedAvx512VnniIntegers =
    simd::integer_kernels<Isa>(&kBytes);

}  // namespace tg::kernels

#endif
