#include "kernels/simd/integers.hpp"

namespace tg::kernels {
namespace {

struct Isa : simd::Portable<16> {};

}  // namespace

constinit const IntegerKernels kPortableIntegers = simd::integer_kernels<Isa>();

}  // namespace tg::kernels
