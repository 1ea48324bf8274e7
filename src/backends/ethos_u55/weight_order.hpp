#pragma once

#include "npu/instruction_set.hpp"

// A convolution's weights, biases and scales as the MAC arrays read them. With two arrays, the
// first takes the even output channels and the second the odd ones.
namespace tg::ethos_u::u55 {

PlainWeights plain_weights();
int64_t padded_weight_count(const Matrix& matrix, const Npu& npu);

EncodedWeights encode_weights(const Matrix& matrix, const Weights& weights, const Npu& npu);

Weights decode_weights(const Matrix& matrix, std::span<const ByteSpan> weights,
                       std::span<const ByteSpan> channel_scales, const Npu& npu);

}  // namespace tg::ethos_u::u55
