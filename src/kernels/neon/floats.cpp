#include "kernels/simd/floats.hpp"
#include "kernels/neon/isa.hpp"

namespace tg::kernels {
namespace {

struct Isa : simd::Neon {};

}  // namespace

constinit const FloatKernels kNeonFloats = simd::float_kernels<Isa>();

}  // namespace tg::kernels
