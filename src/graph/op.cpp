#include "graph/op.hpp"

#include "base/error.hpp"
#include "base/text.hpp"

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

}  // namespace tg
