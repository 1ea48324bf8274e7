#include "graph/ops/non_zero.hpp"

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {

std::vector<TensorType> NonZero::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  expect_rank("input", inputs[0], 1);
  return {{DType::I64, inputs[0].shape}, {DType::I64, {}}};
}

std::optional<std::string> NonZero::obstacle(Types inputs, Types outputs) const {
  return obstacle_unless(inputs[0].dtype == DType::Bool && all_are(is_plain_integer, {}, outputs),
                         inputs, outputs);
}

void NonZero::evaluate(Tensors inputs, Tensors outputs) const {
  const ByteSpan flags = inputs[0].bytes();
  WorkVector<int64_t> indices(flags.size());
  int64_t count = 0;
  for (int64_t i = 0; i < std::ssize(flags); ++i) {
    if (flags[i]) indices[count++] = i;
  }
  outputs[0].set_ints(indices);
  outputs[1].set_ints({&count, 1});
}

}  // namespace tg::ops
