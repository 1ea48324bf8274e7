#include "kernels/simd/floats.hpp"
#include "kernels/avx2/isa.hpp"

namespace tg::kernels {
namespace {

struct Isa : simd::Avx2 {};

}  // namespace

constinit const FloatKernels kAvx2Floats = simd::float_kernels<Isa>(&kPortableFloats);

}  // namespace tg::kernels
