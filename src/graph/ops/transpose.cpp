#include "graph/ops/transpose.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {

void Transpose::fields(FieldVisitor& visitor) { visitor.field("order", order); }

std::vector<TensorType> Transpose::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  const TensorType& input = inputs[0];
  expect_per_axis("order", order, input);
  TensorType output = input;
  for (int axis = 0; axis < input.rank(); ++axis) {
    expect_axis(order[axis], input);
    if (std::count(order.begin(), order.end(), order[axis]) > 1) {
      bad_input("its order {} repeats an axis", list_text(order));
    }
    output.shape[axis] = input.shape[order[axis]];
    if (input.quant && input.quant->is_per_axis() && input.quant->axis == order[axis]) {
      output.quant->axis = axis;
    }
  }
  return {std::move(output)};
}

std::optional<std::string> Transpose::obstacle(Types inputs, Types outputs) const {
  return copy_obstacle(inputs, outputs);
}

void Transpose::evaluate(Tensors inputs, Tensors outputs) const {
  take(inputs[0], permute_offsets(inputs[0].type.shape, order), outputs[0]);
}

}  // namespace tg::ops
