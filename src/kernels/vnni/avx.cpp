#include "kernels/avx2/isa.hpp"
#include "kernels/simd/integers.hpp"

namespace tg::kernels {
namespace {

struct Isa : simd::Avx2 {
  TG_INLINE static Ints dot_pairs(Ints sums, Ints inputs, Ints weights) {
    return Ints(_mm256_dpwssd_avx_epi32(__m256i(sums), __m256i(inputs), __m256i(weights)));
  }
  TG_INLINE static Ints dot_bytes(Ints sums, Ints inputs, Ints weights) {
    return Ints(_mm256_dpbusd_avx_epi32(__m256i(sums), __m256i(inputs), __m256i(weights)));
  }
};

constexpr DotKernels kBytes = simd::Dots<Isa, 4>::kernels();

}  // namespace

constinit const IntegerKernels kAvxVnniIntegers = simd::integer_kernels<Isa>(&kBytes);

}  // namespace tg::kernels
