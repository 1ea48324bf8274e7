#include "kernels/simd/integers.hpp"
#include "kernels/avx512/isa.hpp"

namespace tg::kernels {
namespace {

struct Isa : simd::Avx512 {
  TG_INLINE static Ints dot_pairs(Ints sums, Ints inputs, Ints weights) {
    sums = Ints(Unsigned(sums) + Unsigned(_mm512_madd_epi16(__m512i(inputs), __m512i(weights))));
    // Keeps each product next to its addition, so that one spare register is enough.
    asm volatile("" : "+v"(sums));
    return sums;
  }
  TG_INLINE static Ints pair_sums(Ints unsigned_bytes, Ints signed_bytes) {
    return Ints(_mm512_maddubs_epi16(__m512i(unsigned_bytes), __m512i(signed_bytes)));
  }
};

}  // namespace

constinit const IntegerKernels kAvx512Integers = simd::integer_kernels<Isa>();

}  // namespace tg::kernels
