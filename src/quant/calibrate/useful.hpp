#pragma once

#include "quant/calibrate/calibrate.hpp"

namespace tg::quant {

/// By value, the part of its observed range that can still change a result of so many `bits`: not
/// where a sigmoid after it is flat, not far below the peak of a softmax, not what a maximum passes
/// over. That brings masks and pad values down to earth. An end stays huge if nothing limits it.
Ranges useful_ranges(const Graph& graph, const Statistics& statistics, int bits);

/// By value, the limits by which useful_ranges() cuts.
Ranges needed_ranges(const Graph& graph, const Statistics& statistics, int bits);

}  // namespace tg::quant
