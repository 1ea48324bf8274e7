#include "quant/policy/random_inputs.hpp"

#include <random>

namespace tg::quant {

std::vector<Tensor> random_inputs(const Graph& graph, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Tensor> inputs;
  for (const ValueId id : graph.inputs) {
    const Value& port = graph.values[id];
    const Tensor& tensor = inputs.emplace_back(Tensor::zeros(port.type));
    const DType dtype = port.type.dtype;
    if (port.required) {
      *tensor.storage = *port.required;
    } else if (is_float(dtype)) {
      std::vector<double> values(port.type.elements());
      for (double& value : values) value = static_cast<double>(random()) / std::mt19937::max();
      tensor.set_doubles(values);
    } else if (byte_width(dtype) <= 2) {
      const unsigned mask = dtype == DType::Bool ? 1 : 0xFF;
      for (uint8_t& byte : *tensor.storage) byte = static_cast<uint8_t>(random() & mask);
    }
  }
  return inputs;
}

}  // namespace tg::quant
