#include "kernels/simd/floats.hpp"

namespace tg::kernels {
namespace {

struct Isa : simd::Portable<16> {};

}  // namespace

constinit const FloatKernels kPortableFloats = simd::float_kernels<Isa>();

}  // namespace tg::kernels
