#include "compiler/weight_store.hpp"

#include <algorithm>

#include "base/math.hpp"

namespace tg::compiler {
namespace {

void append_channels(const Weights& all, int64_t first, int64_t count, Weights& part) {
  const auto append = [&](const auto& from, auto& to) {
    const int64_t width = std::ssize(from) / std::ssize(all.bias);
    to.insert(to.end(), from.begin() + first * width, from.begin() + (first + count) * width);
  };
  append(all.values, part.values);
  append(all.bias, part.bias);
  append(all.scales, part.scales);
}

int64_t total_size(const std::vector<ByteRange>& ranges) {
  int64_t bytes = 0;
  for (const ByteRange& range : ranges) bytes += range.size;
  return bytes;
}

}  // namespace

size_t hash_of(const Weights& weights) {
  const std::vector<int16_t>& values = weights.values;
  return std::hash<std::string_view>()(
      {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(int16_t)});
}

std::optional<int64_t> WeightStore::earlier_slicing(const Weights& weights) const {
  const auto known = earlier_.empty() ? earlier_.end() : earlier_.find(hash_of(weights));
  return known == earlier_.end() ? std::nullopt : std::optional(known->second);
}

WeightStore::Source WeightStore::intern(Source weights) {
  const size_t hash = hash_of(*weights);
  for (auto [known, end] = by_hash_.equal_range(hash); known != end; ++known) {
    if (*known->second == *weights) return known->second;
  }
  return by_hash_.emplace(hash, std::move(weights))->second;
}

WeightStore::Size WeightStore::estimate(const Matrix& matrix, const Source& weights) {
  return estimates_.get(weights, [&] { return sampled_size(matrix, weights); });
}

WeightStore::Size WeightStore::sampled_size(const Matrix& matrix, const Source& weights) const {
  constexpr int64_t kSampledWeights = 32 << 10;
  const int64_t channels = std::ssize(weights->bias);
  const int64_t per_channel = std::max<int64_t>(std::ssize(weights->values) / channels, 1);
  const int64_t count =
      std::min(channels, round_up(ceil_div(kSampledWeights, per_channel), kBrickChannels));
  Weights sample;
  for (int64_t i = 0; i < count; ++i) append_channels(*weights, i * channels / count, 1, sample);
  Matrix part = matrix;
  part.output.shape.channels = count;
  part.blocking = {.block = {1, 1, kBrickChannels}};
  if (matrix.kind == Matrix::Kind::Conv) {
    const int64_t channels_first = isa_.padded_weight_count(part);
    part.traversal = Matrix::Traversal::TapsFirst;
    if (isa_.padded_weight_count(part) > channels_first)
      part.traversal = Matrix::Traversal::ChannelsFirst;
  }
  const EncodedWeights encoded = isa_.encode_weights(part, sample);
  return {total_size(encoded.weights) * channels / count,
          total_size(encoded.channel_scales) * channels / count};
}

const WeightStore::Streams& WeightStore::encode(const Matrix& slice, const Source& weights,
                                                int64_t first) {
  const int64_t count = slice.output.shape.channels;
  // A kernel over a column has the same order as one over a row.
  const auto [long_side, short_side] =
      slice.y.taps > 1 ? std::pair(slice.y, slice.x) : std::pair(slice.x, slice.y);
  std::vector<int64_t> key{first, count, static_cast<int64_t>(slice.kind),
                           byte_width(slice.input.type), is_float(slice.input.type)};
  if (!has_one_order_) {
    key.insert(key.end(), {std::min(slice.blocking.block.channels, count),
                           static_cast<int64_t>(slice.traversal), long_side.taps,
                           long_side.dilation, short_side.taps, short_side.dilation});
    if (const Blocking& blocking = slice.blocking; blocking.micro_block.channels > 0) {
      key.insert(key.end(), {blocking.micro_block.channels, blocking.accumulator_bits,
                             blocking.has_fast_weights, blocking.skips_zeros, long_side.stride,
                             short_side.stride});
    }
  }
  return encoded_.get({weights, std::move(key)}, [&] {
    Weights part;
    append_channels(*weights, first, count, part);
    EncodedWeights encoded = isa_.encode_weights(slice, part);
    return Streams{std::make_shared<const Bytes>(std::move(encoded.bytes)),
                   std::move(encoded.weights), std::move(encoded.channel_scales)};
  });
}

}  // namespace tg::compiler
