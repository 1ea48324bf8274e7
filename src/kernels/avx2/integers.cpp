#include "kernels/simd/integers.hpp"
#include "kernels/avx2/isa.hpp"

namespace tg::kernels {
namespace {

struct Isa : simd::Avx2 {
  TG_INLINE static Ints pair_sums(Ints unsigned_bytes, Ints signed_bytes) {
    return Ints(_mm256_maddubs_epi16(__m256i(unsigned_bytes), __m256i(signed_bytes)));
  }
};

}  // namespace

constinit const IntegerKernels kAvx2Integers = simd::integer_kernels<Isa>();

}  // namespace tg::kernels
