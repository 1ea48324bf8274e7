#pragma once

#include "quant/calibrate/runner.hpp"
#include "quant/compress/coarsening.hpp"
#include "quant/quantise.hpp"

namespace tg::quant {

/// Rounds the weights of the draft's layers anew and corrects their biases, as far as the recipe
/// says, and widens their scales where the machine's sums would saturate. Layer by layer, it makes
/// the result on the draft's own rounded inputs closest to that of `source` on exact ones, so each
/// layer also makes up for what it can of the errors before it.
void tune(Draft& draft, const Graph& source, const Choices& choices, const Recipe& recipe,
          const Coarsenings& coarsenings, const Samples& samples, const Machine& machine);

}  // namespace tg::quant
