#pragma once

#include "quant/calibrate/runner.hpp"
#include "quant/recipe.hpp"

namespace tg::quant {

/// The first outputs of the functions that an int16 table cannot follow, on some of the samples.
/// Such a table interpolates between 513 points, which fails for a sine of many periods, or near
/// the pole of a logarithm or a root. `wide` are the ranges for int16. An 8-bit table has an entry
/// for every input, and always follows.
std::vector<ValueId> find_beyond_tables(const Graph& graph, const Ranges& wide, Scales scales,
                                        const Samples& samples, const Machine& machine);

}  // namespace tg::quant
