#pragma once

#include "quant/calibrate/runner.hpp"
#include "quant/float_form.hpp"
#include "quant/quantise.hpp"

// One quantisation for several shapes of a model.
namespace tg::quant {

/// All that was decided when a graph was quantised.
struct Precedent {
  Compounds compounds;
  Graph form;   ///< After to_float_form().
  Graph exact;  ///< As Engine::exact(). It has the values of `form`, under the same ids.
  Calibration calibration;
  Choices choices;
  Graph result;
};

/// `graph`, which is the same float model at other shapes, with the precedent's channel factors,
/// ranges, rounded weights and biases. Nothing if those shapes have given it other layers. `sample`
/// is an input on which the factors are checked.
std::optional<Graph> carry(const Precedent& precedent, Graph graph, Tensors sample,
                           ThreadPool& pool);

/// Samples for the same inputs at other shapes of the same ranks: each axis is cut short, or
/// repeated until it is long enough. Past a limit on memory, only some are taken.
Samples refitted(const Samples& samples, const std::vector<TensorSpec>& inputs);

/// Samples from tensors: by sample, then by input.
Samples samples_from(const std::vector<std::vector<Tensor>>& rows);

/// The most that samples which are made here may take.
inline constexpr int64_t kMostSampleBytes = 256 << 20;

}  // namespace tg::quant
