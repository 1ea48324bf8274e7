#pragma once

#include "data/samples/arrays.hpp"
#include "report/reports.hpp"
#include "tensorglass/tensorglass.hpp"

namespace tg::api {

/// Holds results against the arrays in `expected_path`. Integers must be equal and floats within 60
/// dB, unless `min_sqnr_db` sets the floor for both. Faults, with every output's figures, if one
/// falls short.
std::vector<profile::Comparison> expect(const std::vector<NamedArray>& results,
                                        const tensorglass::Options& options);

}  // namespace tg::api
