#include "graph/ops/compare.hpp"

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

constexpr const char* kCompareKinds[] = {"equal",      "not_equal", "less",
                                         "less_equal", "greater",   "greater_equal"};

template <class T>
bool holds(Compare::Kind kind, T a, T b) {
  switch (kind) {
    case Compare::Kind::Equal:
      return a == b;
    case Compare::Kind::NotEqual:
      return a != b;
    case Compare::Kind::Less:
      return a < b;
    case Compare::Kind::LessEqual:
      return a <= b;
    case Compare::Kind::Greater:
      return a > b;
    case Compare::Kind::GreaterEqual:
      break;
  }
  return a >= b;
}

template <class T>
void compare_all(Compare::Kind kind, const WorkVector<T>& a, const WorkVector<T>& b,
                 const Tensor& output) {
  for (size_t i = 0; i < a.size(); ++i) (*output.storage)[i] = holds(kind, a[i], b[i]);
}

}  // namespace

void Compare::fields(FieldVisitor& visitor) { visitor.field("kind", kind, kCompareKinds); }

std::vector<TensorType> Compare::infer(Types inputs) const {
  expect_inputs(inputs, 2);
  return {{DType::Bool, broadcast_shape(inputs[0].shape, inputs[1].shape)}};
}

std::optional<std::string> Compare::obstacle(Types inputs, Types outputs) const {
  return obstacle_unless(outputs[0].dtype == DType::Bool, inputs, outputs);
}

void Compare::evaluate(Tensors inputs, Tensors outputs) const {
  const auto compare = [&](auto read) {
    const auto operand = [&](const Tensor& input) {
      return broadcast(read(input), input.type.shape, outputs[0].type.shape);
    };
    compare_all(kind, operand(inputs[0]), operand(inputs[1]), outputs[0]);
  };
  if (is_plain_integer(inputs[0].type) && is_plain_integer(inputs[1].type))
    return compare(ordered_ints);
  compare([](const Tensor& input) {
    if (!input.type.quant) return doubles(input);
    const WorkVector<float> values = reals(input);
    return WorkVector<double>(values.begin(), values.end());
  });
}

}  // namespace tg::ops
