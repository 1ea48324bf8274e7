#pragma once

#include "quant/compress/compressor.hpp"
#include "quant/policy/referee.hpp"

namespace tg::quant {

/// Finds how far a model's weights are compressed, by bisection on Compression::weight_sqnr_db.
/// With a budget that is as far as it allows, and otherwise as little as lets the model fit.
/// `judged` is the model without compression, and becomes the result, with the curve of the search.
/// A build must have the SQNR on the samples of `second` too, since a few may be easy by chance.
/// The function gives the
/// engine of the result, unless that stays as it was.
std::optional<Engine> compress(Judged& judged, const Compressor& compressor, const Referee& referee,
                               const Referee& second, const Budget& budget,
                               const Consumer& consumer);

}  // namespace tg::quant
