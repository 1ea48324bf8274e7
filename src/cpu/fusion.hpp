#pragma once

#include "cpu/steps.hpp"

namespace tg::cpu {

/// A convolution with the elementwise works that are applied to its results in place. Numbers are
/// indices of works.
struct Layer {
  size_t convolution;
  std::vector<size_t> epilogue;

  size_t last() const { return epilogue.empty() ? convolution : epilogue.back(); }
};

/// Works that run as one stage, at the place of the last of them.
struct Chain {
  /// A chain has one layer, or a depthwise layer and a pointwise one.
  std::vector<Layer> layers;
  /// If set, the results are written straight into this Concat's output.
  std::optional<size_t> concat;

  size_t last() const { return layers.back().last(); }
};

/// Gives a chain for each convolution that has kernels. Without fusion, a chain holds only the
/// convolution.
std::vector<Chain> find_chains(const Context& context, const std::vector<Work>& works);

Stage chain_stage(const Context& context, const std::vector<Work>& works, const Chain& chain);

}  // namespace tg::cpu
