#pragma once

#include "quant/calibrate/calibrate.hpp"
#include "quant/quantise.hpp"

namespace tg::quant {

/// Cuts or widens the useful ranges of the values that `choices` put in 8 bits, by `method`. A
/// graph's outputs are never cut, since their largest numbers are the answer.
Calibration choose_ranges(const Graph& graph, const Statistics& statistics, const Choices& choices,
                          RangeMethod method, const Samples& samples, const Machine& machine);

}  // namespace tg::quant
