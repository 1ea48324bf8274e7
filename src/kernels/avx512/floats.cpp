#include "kernels/simd/floats.hpp"
#include "kernels/avx512/isa.hpp"

namespace tg::kernels {
namespace {

struct Isa : simd::Avx512 {};

}  // namespace

constinit const FloatKernels kAvx512Floats = simd::float_kernels<Isa>(&kAvx2Floats);

}  // namespace tg::kernels
