#include "kernels/neon/isa.hpp"
#include "kernels/simd/integers.hpp"

namespace tg::kernels {
namespace {

struct Isa : simd::Neon {
  static constexpr bool kTakesSigned = true;

  TG_INLINE static Ints dot_bytes(Ints sums, Ints inputs, Ints weights) {
    return vdotq_s32(sums, vreinterpretq_s8_s32(inputs), vreinterpretq_s8_s32(weights));
  }
};

constexpr DotKernels kBytes = simd::Dots<Isa, 4>::kernels(Isa::kTakesSigned);

}  // namespace

constinit const IntegerKernels kNeonDotIntegers = simd::integer_kernels<Isa>(&kBytes);

}  // namespace tg::kernels
