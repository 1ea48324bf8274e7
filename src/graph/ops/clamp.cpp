#include "graph/ops/clamp.hpp"

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {

Scale clamp_scale(const TensorType& input, const TensorType& output) {
  return to_scale(input.quant->scale() / output.quant->scale());
}

void Clamp::fields(FieldVisitor& visitor) { bounds.fields(visitor); }

std::vector<TensorType> Clamp::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  bounds.verify();
  return one_output(inputs[0], inputs[0].shape);
}

std::optional<std::string> Clamp::obstacle(Types inputs, Types outputs) const {
  return obstacle_unless(all_float(inputs, outputs) || all_are(is_quantised, inputs, outputs) ||
                             all_are(is_plain_integer, inputs, outputs),
                         inputs, outputs);
}

void Clamp::evaluate(Tensors inputs, Tensors outputs) const {
  const TensorType& type = inputs[0].type;
  if (is_float(type.dtype)) return store_bounded(doubles(inputs[0]), outputs[0], bounds);
  const Scale scale = type.quant ? clamp_scale(type, outputs[0].type) : Scale{};
  map_centred(inputs[0], outputs[0], bounds,
              [&](int64_t x) { return rescale(x, scale, Rounding::Double); });
}

}  // namespace tg::ops
