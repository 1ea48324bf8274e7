#include "backends/described/weights.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/math.hpp"

namespace tg::described {
namespace {

constexpr int kBiasBits = 40;
constexpr int kLargestWeight = 255;

/// What the stream of scales has for each channel. An integer weight is `offset` plus its stored
/// number, which has no sign.
struct Record {
  int64_t bias;
  uint32_t multiplier;
  int16_t offset;
  uint16_t shift;
};
static_assert(sizeof(Record) == 16);

int64_t filter_size(const Matrix& matrix) {
  return matrix.y.taps * matrix.x.taps * (matrix.sums_channels() ? matrix.input.shape.channels : 1);
}

int64_t filter_bytes(const Matrix& matrix) {
  return ceil_div(filter_size(matrix) * matrix.weight_bits, 8);
}

/// In a form that compilers turn into vector code.
std::pair<int16_t, int16_t> extremes(std::span<const int16_t> filter) {
  int16_t least = INT16_MAX;
  int16_t most = INT16_MIN;
  for (const int16_t weight : filter) {
    least = std::min(least, weight);
    most = std::max(most, weight);
  }
  return {least, most};
}

void pack(std::span<const int16_t> filter, int16_t offset, int bits, uint8_t* to) {
  const size_t count = filter.size();
  if (bits == 8) {
    for (size_t i = 0; i < count; ++i) to[i] = static_cast<uint8_t>(filter[i] - offset);
  } else if (bits == 16) {
    for (size_t i = 0; i < count; ++i) store(to + 2 * i, static_cast<uint16_t>(filter[i] - offset));
  } else {
    for (size_t i = 0; i < count; ++i)
      to[i / 2] |= static_cast<uint8_t>((filter[i] - offset) << (i % 2 * 4));
  }
}

void unpack(const uint8_t* from, int16_t offset, int bits, std::span<int16_t> filter) {
  const size_t count = filter.size();
  if (bits == 8) {
    for (size_t i = 0; i < count; ++i) filter[i] = static_cast<int16_t>(from[i] + offset);
  } else if (bits == 16) {
    for (size_t i = 0; i < count; ++i)
      filter[i] = static_cast<int16_t>(load<uint16_t>(from + 2 * i) + offset);
  } else {
    for (size_t i = 0; i < count; ++i)
      filter[i] = static_cast<int16_t>((from[i / 2] >> (i % 2 * 4) & 0xF) + offset);
  }
}

}  // namespace

void describe_weights(const Weights& weights, Matrix& matrix) {
  const size_t size = weights.values.size() / weights.bias.size();
  int span = is_float(matrix.input.type) ? UINT16_MAX : 0;
  for (size_t first = 0; first < weights.values.size() && span <= UINT8_MAX; first += size) {
    const auto [least, most] = extremes(std::span(weights.values).subspan(first, size));
    span = std::max(span, most - least);
  }
  matrix.weight_bits = span < 16 ? 4 : span <= UINT8_MAX ? 8 : 16;
  matrix.shares_scale =
      std::ranges::count(weights.scales, weights.scales[0]) == std::ssize(weights.scales);
}

EncodedWeights encode_weights(const Matrix& matrix, const Weights& weights) {
  const int64_t channels = matrix.output.shape.channels;
  const int64_t size = filter_size(matrix);
  const ByteRange records{0, 0, channels * int64_t{sizeof(Record)}};
  const ByteRange filters{0, records.size, channels * filter_bytes(matrix)};
  EncodedWeights encoded{Bytes(filters.end()), {filters}, {records}};
  for (int64_t channel = 0; channel < channels; ++channel) {
    const auto filter = std::span(weights.values).subspan(channel * size, size);
    const int16_t offset = is_float(matrix.input.type) ? int16_t{0} : extremes(filter).first;
    const Scale& scale = weights.scales[channel];
    store(&encoded.bytes[channel * sizeof(Record)],
          Record{weights.bias[channel], static_cast<uint32_t>(scale.multiplier), offset,
                 static_cast<uint16_t>(scale.shift)});
    pack(filter, offset, matrix.weight_bits,
         &encoded.bytes[filters.offset + channel * filter_bytes(matrix)]);
  }
  return encoded;
}

Weights decode_weights(const Matrix& matrix, std::span<const ByteSpan> weights,
                       std::span<const ByteSpan> channel_scales) {
  const int64_t channels = matrix.output.shape.channels;
  const int64_t size = filter_size(matrix);
  if (std::ssize(weights[0]) != channels * filter_bytes(matrix) ||
      channel_scales[0].size() != channels * sizeof(Record)) {
    fault("it has {} bytes of weights and {} of scales, and needs {} and {}", weights[0].size(),
          channel_scales[0].size(), channels * filter_bytes(matrix), channels * sizeof(Record));
  }
  Weights decoded{std::vector<int16_t>(channels * size)};
  for (int64_t channel = 0; channel < channels; ++channel) {
    const auto record = load<Record>(&channel_scales[0][channel * sizeof(Record)]);
    const auto filter = std::span(decoded.values).subspan(channel * size, size);
    unpack(&weights[0][channel * filter_bytes(matrix)], record.offset, matrix.weight_bits, filter);
    const auto [least, most] = extremes(filter);
    if (!is_float(matrix.input.type) && std::max<int>(-least, most) > kLargestWeight)
      fault("channel {} has a weight beyond {}", channel, kLargestWeight);
    if (record.shift > 63 || record.bias << (64 - kBiasBits) >> (64 - kBiasBits) != record.bias)
      fault("channel {} has a shift over 63, or a bias of over {} bits", channel, kBiasBits);
    decoded.bias.push_back(record.bias);
    const Scale& scale = decoded.scales.emplace_back(Scale{record.multiplier, record.shift});
    if (matrix.shares_scale && scale != decoded.scales[0])
      fault("it is to have one scale, but channel {} has another", channel);
  }
  return decoded;
}

}  // namespace tg::described
