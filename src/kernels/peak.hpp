#pragma once

#include "kernels/kernel_table.hpp"

namespace tg::kernels {

/// Multiply-accumulates a second, on one core.
struct Peaks {
  double floats;
  double integers;
};

/// Times the table's widest matrix products on data in the L1 cache, for some 20 ms.
Peaks measure_peaks(const KernelTable& table = active_kernels());

}  // namespace tg::kernels
