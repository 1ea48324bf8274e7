// The AVX-VNNI kernels with their two instructions from SIMDe, for processors that have only AVX2.
#ifdef __x86_64__

#include <simde/x86/avx2.h>
#include <simde/x86/avx512/dpbusd.h>

#define _mm256_dpbusd_avx_epi32 simde_mm256_dpbusd_epi32
#define _mm256_dpwssd_avx_epi32(sums, a, b) \
  simde_mm256_add_epi32(sums, simde_mm256_madd_epi16(a, b))
#define kAvxVnniIntegers kEmulatedAvxVnniIntegers

#include "kernels/vnni/avx.cpp"

#endif
