#pragma once

#include "data/samples/arrays.hpp"
#include "tensorglass/tensorglass.hpp"

namespace tg::api {

/// Compares results with the arrays in `expected_path`. Integers must be equal and floats must
/// reach 60 dB, unless `min_sqnr_db` sets the floor for both. If an output falls short, it throws a
/// Fault with every output's figures.
std::vector<tensorglass::OutputDifference> expect(const std::vector<NamedArray>& results,
                                                  const tensorglass::Options& options);

}  // namespace tg::api
