#include "graph/ops/noise.hpp"

#include <cmath>
#include <numbers>
#include <random>

#include "base/hash.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {

void Noise::fields(FieldVisitor& visitor) {
  visitor.field("shape", shape);
  visitor.field("is_normal", is_normal);
  visitor.field("offset", offset);
  visitor.field("spread", spread);
  visitor.field("seed", seed);
}

std::vector<TensorType> Noise::infer(Types) const { return {{DType::F32, shape}}; }

std::optional<std::string> Noise::obstacle(Types inputs, Types outputs) const {
  return obstacle_unless(outputs[0].dtype == DType::F32, inputs, outputs);
}

void Noise::evaluate(Tensors inputs, Tensors outputs) const {
  auto state = static_cast<uint64_t>(seed);
  for (const Tensor& input : inputs) state = short_hash(input.bytes(), state);
  // The standard fixes this engine's numbers, but not those of its distributions.
  std::mt19937_64 random(state);
  const auto uniform = [](uint64_t bits) { return static_cast<float>(bits & 0xFFFFFF) * 0x1p-24F; };
  for (float& number : outputs[0].as<float>()) {
    const uint64_t bits = random();
    number = uniform(bits);
    // This is the Box-Muller transform.
    if (is_normal)
      number = std::sqrt(-2 * std::log(1 - number)) *
               std::cos(2 * std::numbers::pi_v<float> * uniform(bits >> 32));
    number = offset + spread * number;
  }
}

}  // namespace tg::ops
