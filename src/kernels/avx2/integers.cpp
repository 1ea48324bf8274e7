#include "kernels/simd/integers.hpp"
#include "kernels/avx2/isa.hpp"

namespace tg::kernels {
namespace {

struct Isa : simd::Avx2 {};

}  // namespace

constinit const IntegerKernels kAvx2Integers = simd::integer_kernels<Isa>();

}  // namespace tg::kernels
