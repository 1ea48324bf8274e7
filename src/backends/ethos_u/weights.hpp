#pragma once

#include "npu/instruction_set.hpp"

// What the families share in how they store weights.
namespace tg::ethos_u {

inline constexpr int64_t kMaxPaddedWeights = int64_t{1} << 28;

/// Appends a stream of weights or scales, padded as the NPU reads it, and gives its place.
ByteRange append_stream(Bytes& bytes, ByteSpan stream);

/// Faults unless the stream holds `count` weights.
std::vector<int16_t> decompress_exactly(ByteSpan stream, int64_t count);

/// Faults if the magnitudes of one channel's weights add up to more than `most`.
void check_weight_sums(const Weights& weights, int64_t most);

}  // namespace tg::ethos_u
