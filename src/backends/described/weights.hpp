#pragma once

#include "npu/instruction_set.hpp"

// Weights lie in the order of Weights::values, whatever the blocks are. Each channel takes the same
// whole number of bytes in both streams, so that any run of channels is a run of bytes.
namespace tg::described {

/// Sets the matrix's weight_bits, to the fewest that hold `weights`, and its shares_scale.
void describe_weights(const Weights& weights, Matrix& matrix);

EncodedWeights encode_weights(const Matrix& matrix, const Weights& weights);

Weights decode_weights(const Matrix& matrix, std::span<const ByteSpan> weights,
                       std::span<const ByteSpan> channel_scales);

}  // namespace tg::described
