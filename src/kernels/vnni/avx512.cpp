#include "kernels/avx512/isa.hpp"
#include "kernels/simd/integers.hpp"

namespace tg::kernels {
namespace {

// Around the intrinsics, GCC 12 copies the sums from register to register.
struct Isa : simd::Avx512 {
  TG_INLINE static Ints dot_pairs(Ints sums, Ints inputs, Ints weights) {
    asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
  }
  TG_INLINE static Ints dot_bytes(Ints sums, Ints inputs, Ints weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(inputs), "v"(weights));
    return sums;
  }
};

constexpr DotKernels kBytes = simd::Dots<Isa, 4>::kernels();

}  // namespace

constinit const IntegerKernels kAvx512VnniIntegers = simd::integer_kernels<Isa>(&kBytes);

}  // namespace tg::kernels
