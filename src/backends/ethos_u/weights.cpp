#include "backends/ethos_u/weights.hpp"

#include "backends/ethos_u/weight_stream.hpp"
#include "base/error.hpp"
#include "base/math.hpp"

namespace tg::ethos_u {

ByteRange append_stream(Bytes& bytes, ByteSpan stream) {
  constexpr size_t kAlignment = 16;
  const auto start = std::ssize(bytes);
  append_bytes(bytes, stream);
  bytes.resize(round_up(bytes.size(), kAlignment));
  return {0, start, std::ssize(bytes) - start};
}

std::vector<int16_t> decompress_exactly(ByteSpan stream, int64_t count) {
  if (count > kMaxPaddedWeights)
    fault("it has {} weights, over the limit of {}", count, kMaxPaddedWeights);
  std::vector<int16_t> weights = decompress_weights(stream, count);
  if (std::ssize(weights) != count) {
    fault("its weight stream holds {} weights where its blocks take {}, which hangs the NPU",
          weights.size(), count);
  }
  return weights;
}

void check_weight_sums(const tg::Weights& weights, int64_t most) {
  const size_t per_channel = weights.values.size() / weights.bias.size();
  for (size_t channel = 0; channel < weights.bias.size(); ++channel) {
    int64_t sum = 0;
    for (const int16_t value :
         std::span(weights.values).subspan(channel * per_channel, per_channel))
      sum += std::abs(value);
    if (sum > most)
      fault("the magnitudes of its weights add up to {} in channel {}, over the limit of {}", sum,
            channel, most);
  }
}

}  // namespace tg::ethos_u
