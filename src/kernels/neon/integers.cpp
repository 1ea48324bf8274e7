#include "kernels/simd/integers.hpp"
#include "kernels/neon/isa.hpp"

namespace tg::kernels {
namespace {

struct Isa : simd::Neon {};

}  // namespace

constinit const IntegerKernels kNeonIntegers = simd::integer_kernels<Isa>();

}  // namespace tg::kernels
