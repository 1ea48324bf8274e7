#pragma once

#include <span>
#include <string_view>

#include "kernels/float_kernels.hpp"
#include "kernels/integer_kernels.hpp"

namespace tg::kernels {

/// The inner loops for one instruction set. On integers all instruction sets give the same results,
/// bit for bit.
struct KernelTable {
  std::string_view name;
  const FloatKernels& floats;
  const IntegerKernels& integers;
};

/// The tables that this processor can run, from the portable one to the fastest.
std::span<const KernelTable> available_kernels();

/// The available table of that name. Any other name is bad input.
const KernelTable& kernels_named(std::string_view name);

/// The table that the environment variable TENSORGLASS_KERNELS names, or else the fastest. The
/// first call decides.
const KernelTable& active_kernels();

}  // namespace tg::kernels
