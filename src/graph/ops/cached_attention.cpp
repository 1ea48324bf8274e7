#include "graph/ops/cached_attention.hpp"

#include <cmath>

#include "base/half.hpp"
#include "base/math.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

/// The keys and values of one head of one sequence.
class HeadCache {
 public:
  HeadCache(const Tensor& cache, int64_t index)
      : cache_(cache),
        depth_(cache.type.shape[4]),
        size_(cache.type.shape[3] * depth_),
        first_(2 * index * size_) {}

  int64_t key(int64_t position, int64_t i) const {
    return first_ + (position / kPanelRows * depth_ + i) * kPanelRows + position % kPanelRows;
  }
  int64_t value(int64_t position, int64_t i) const {
    return first_ + size_ + position * depth_ + i;
  }

  float get(int64_t at) const {
    return is_half(cache_.type.dtype) ? half_to_float(cache_.as<uint16_t>()[at])
                                      : cache_.as<float>()[at];
  }
  void set(int64_t at, float number) const {
    is_half(cache_.type.dtype) ? void(cache_.as<uint16_t>()[at] = float_to_half(number))
                               : void(cache_.as<float>()[at] = number);
  }

  /// Gives the result of one query, which sees as many positions as there are `weights`.
  void attend(std::span<const float> query, float scale, std::span<double> weights,
              float* result) const {
    std::ranges::fill(weights, 0);
    for (int64_t at = 0; at < std::ssize(weights); ++at) {
      for (int64_t i = 0; i < std::ssize(query); ++i)
        weights[at] += double{query[i]} * get(key(at, i)) * scale;
    }
    const double most = std::ranges::max(weights);
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - most);
    for (int64_t i = 0; i < std::ssize(query); ++i) {
      double sum = 0;
      for (int64_t at = 0; at < std::ssize(weights); ++at) sum += weights[at] * get(value(at, i));
      result[i] = static_cast<float>(sum / total);
    }
  }

 private:
  const Tensor& cache_;
  int64_t depth_, size_, first_;
};

}  // namespace

TensorType CachedAttention::cache_type(DType dtype, int64_t batch, int64_t kv_heads,
                                       int64_t positions, int64_t head_size) {
  return {dtype,
          {batch, kv_heads, 2, round_up(positions, kPanelRows), round_up(head_size, kPanelRows)}};
}

int64_t CachedAttention::checked_position(const uint8_t* position, int64_t tokens,
                                          int64_t positions) {
  const int64_t first = load<int32_t>(position);
  expect_range("position", first, 0, positions - tokens);
  return first;
}

void CachedAttention::rotate(float* head, const uint8_t* cosines, const uint8_t* sines,
                             int64_t pairs) const {
  const auto turn = [&](float& first, float& second, int64_t i) {
    const auto cosine = load<float>(cosines + i * sizeof(float));
    const auto sine = load<float>(sines + i * sizeof(float));
    const float x = first, y = second;
    first = x * cosine - y * sine;
    second = y * cosine + x * sine;
  };
  for (int64_t i = 0; has_interleaved_pairs && i < pairs; ++i)
    turn(head[2 * i], head[2 * i + 1], i);
  for (int64_t i = 0; !has_interleaved_pairs && i < pairs; ++i) turn(head[i], head[i + pairs], i);
}

void CachedAttention::fields(FieldVisitor& visitor) {
  visitor.field("heads", heads);
  visitor.field("scale", scale);
  visitor.field("interleaved", has_interleaved_pairs);
}

std::vector<TensorType> CachedAttention::infer(Types inputs) const {
  expect_inputs(inputs, inputs.size() > kCosines ? kSines + 1 : kCosines);
  expect_rank("queries", inputs[kQueries], 3);
  expect_rank("cache", inputs[kCache], 5);
  const Shape& shape = inputs[kQueries].shape;
  const Shape& cache = inputs[kCache].shape;
  expect_range("count of heads", heads, 1, shape[2]);
  expect_range("count of key heads", cache[1], 1, heads);
  const int64_t size = shape[2] / heads;
  if (shape[2] % heads != 0 || heads % cache[1] != 0 ||
      inputs[kKeys].shape != Shape{shape[0], shape[1], cache[1] * size} ||
      inputs[kValues].shape != inputs[kKeys].shape ||
      cache != cache_type(DType::F32, shape[0], cache[1], cache[3], size).shape) {
    bad_input("its queries {}, keys {}, values {} and cache {} do not fit {} heads",
              describe(inputs[kQueries]), describe(inputs[kKeys]), describe(inputs[kValues]),
              describe(inputs[kCache]), heads);
  }
  expect_number("position", inputs[kPosition]);
  if (inputs.size() > kCosines) {
    const Shape& angles = inputs[kCosines].shape;
    if (angles.size() != 2 || angles[0] != shape[1] || 2 * angles[1] > size ||
        inputs[kSines].shape != angles)
      bad_input("its cosines and sines {} do not fit its heads", describe(inputs[kCosines]));
  }
  return {inputs[kQueries]};
}

std::optional<std::string> CachedAttention::obstacle(Types inputs, Types outputs) const {
  bool fits = outputs[0].dtype == DType::F32;
  for (size_t i = 0; i < inputs.size(); ++i) {
    fits &= inputs[i].dtype == (i == kPosition ? DType::I32 : DType::F32) ||
            (i == kCache && inputs[i].dtype == DType::F16);
  }
  return obstacle_unless(fits, inputs, outputs);
}

void CachedAttention::evaluate(Tensors inputs, Tensors outputs) const {
  const Shape& cache = inputs[kCache].type.shape;
  const int64_t tokens = inputs[kQueries].type.shape[1];
  const int64_t size = inputs[kQueries].type.shape[2] / heads;
  const int64_t first = checked_position(inputs[kPosition].storage->data(), tokens, cache[3]);
  const int64_t pairs = inputs.size() > kCosines ? inputs[kCosines].type.shape[1] : 0;
  WorkVector<float> head(size);
  WorkVector<double> weights(cache[3]);
  const auto take_rotated = [&](Operand operand, int64_t index, int64_t token) {
    std::copy_n(&inputs[operand].as<float>()[index * size], size, head.begin());
    if (pairs == 0) return;
    const size_t at = token * pairs * sizeof(float);
    rotate(head.data(), &inputs[kCosines].bytes()[at], &inputs[kSines].bytes()[at], pairs);
  };
  const int64_t group = heads / cache[1];
  for (int64_t index = 0; index < cache[0] * tokens * cache[1]; ++index) {
    const int64_t token = index / cache[1] % tokens;
    const HeadCache own(inputs[kCache], index / cache[1] / tokens * cache[1] + index % cache[1]);
    take_rotated(kKeys, index, token);
    for (int64_t i = 0; i < size; ++i) {
      own.set(own.key(first + token, i), head[i]);
      own.set(own.value(first + token, i), inputs[kValues].as<float>()[index * size + i]);
    }
    for (int64_t query = index * group; query < (index + 1) * group; ++query) {
      take_rotated(kQueries, query, token);
      own.attend(head, scale, std::span(weights).first(first + token + 1),
                 &outputs[0].as<float>()[query * size]);
    }
  }
}

}  // namespace tg::ops
