#include "graph/op.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/reshape.hpp"
#include "graph/text.hpp"

namespace tg {

void FieldVisitor::field(std::string_view name, Subgraph& value) {
  auto identity = static_cast<int64_t>(reinterpret_cast<intptr_t>(value.get()));
  field(name, identity);
}

void Op::verify(Types inputs, Types outputs) const {
  const std::vector<TensorType> expected = infer(inputs);
  if (expected.size() != outputs.size()) {
    bad_input("has {} outputs, expected {}", outputs.size(), expected.size());
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].shape != expected[i].shape) {
      bad_input("its output is declared as {}, but its inputs give {}", list_text(outputs[i].shape),
                list_text(expected[i].shape));
    }
  }
}

Tensor fold(const Op& op, Tensors inputs, const TensorType& output) {
  if (op.name() == ops::Reshape::kName) return {output, inputs[0].storage};
  const auto compute = [](const Op& what, Tensors from, const TensorType& type) {
    Tensor result = Tensor::zeros(type);
    if (type.elements() > 0) what.evaluate(from, {&result, 1});
    return result;
  };
  if (!op.traits().rearranges || !inputs[0].storage->is_deferred())
    return compute(op, inputs, output);
  const Tensor& input = inputs[0];
  return {output,
          TensorBytes::deferred(to_text(op) + describe(input.type) + input.storage->identity(),
                                output.bytes(), [=, own = std::shared_ptr<const Op>(op.clone())] {
                                  return Bytes(*compute(*own, {&input, 1}, output).storage);
                                })};
}

}  // namespace tg
