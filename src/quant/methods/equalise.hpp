#pragma once

#include "quant/calibrate/calibrate.hpp"
#include "quant/plan.hpp"

namespace tg::quant {

/// Multiplies each class of channels by the factor that makes the expected rounding noise least,
/// over weights and activations together, and lets the layers around it undo that. This is
/// cross-layer equalisation, and for a transformer's LayerNorms it is outlier smoothing. Only
/// constants change, the results stay, and `statistics` follow.
void equalise(Graph& graph, Statistics& statistics, const Choices& choices, ThreadPool& pool);

}  // namespace tg::quant
