#include "graph/ops/cast.hpp"

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {

std::vector<TensorType> Cast::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  return {{inputs[0].dtype, inputs[0].shape}};
}

std::optional<std::string> Cast::obstacle(Types, Types) const { return std::nullopt; }

void Cast::evaluate(Tensors inputs, Tensors outputs) const {
  if (is_float(inputs[0].type.dtype) || is_float(outputs[0].type.dtype)) {
    outputs[0].set_doubles(doubles(inputs[0]));
  } else {
    outputs[0].set_ints(ints(inputs[0]));
  }
}

}  // namespace tg::ops
