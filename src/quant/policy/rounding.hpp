#pragma once

#include "runtime/package.hpp"

// QDQ models round a rescaled number once, and integer kernels on a CPU round it twice. Rounding
// twice is off by a step for one sum in a few hundred, and for up to a quarter of requantised
// values; later layers spread that error to all. An NPU can round once, and its host cannot.
namespace tg::quant {

/// Makes each 8-bit layer with weights, and each requantisation, that `npu` takes round once.
void round_once(Graph& model, const Npu& npu);

/// Undoes that for the layers that `compiled` has left on the CPU, and says whether there were any.
bool round_twice_on_cpu(Graph& model, const Graph& compiled);

/// Makes the layers of `model` round once if they do in the programs of `compiled`.
void round_as_compiled(Graph& model, const Package& compiled);

}  // namespace tg::quant
