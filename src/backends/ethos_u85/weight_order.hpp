#pragma once

#include "backends/ethos_u85/configuration.hpp"

// A convolution's weights, biases and scales as the MAC array reads them. The standard decoders
// take the output channels in turn, four at a time, each from its own stream. The fast format
// interleaves those streams into one.
namespace tg::ethos_u::u85 {

int64_t padded_weight_count(const Matrix& matrix, const Configuration& size);

/// Whether every four weights along a convolution's input channels have two zeros, and all fit
/// int8.
bool is_sparse(std::span<const int16_t> weights, int64_t input_channels);

EncodedWeights encode_weights(const Matrix& matrix, const Weights& weights,
                              const Configuration& size);

/// A kernel without weights gets only its biases and scales.
Weights decode_weights(const Matrix& matrix, std::span<const ByteSpan> weights,
                       ByteSpan channel_scales, const Npu& npu);

}  // namespace tg::ethos_u::u85
