#pragma once

#include "graph/tensor.hpp"

namespace tg::quant {

/// How far a tensor is from the one that it should be, of the same shape.
struct Difference {
  int64_t elements = 0;  ///< The elements that are not equal; NaN equals NaN.
  double largest = 0;
  /// The energy of the wanted real numbers over that of the error: infinite if there is no error,
  /// and minus infinity if a NaN or an infinity is wrong.
  double sqnr_db = 0;
};

Difference difference(const Tensor& wanted, const Tensor& found);

/// Formats a difference as "3 values differ, by at most 0.5 (41.2 dB)".
std::string describe(const Difference& difference);

}  // namespace tg::quant
