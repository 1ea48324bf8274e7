// The part of Builder that carries sizes which depend on the data through the graph's operators.
#include <algorithm>

#include "formats/onnx/builder.hpp"
#include "formats/padded_node.hpp"

namespace tg::onnx {
using namespace ops;

ValueId Builder::add_padded(const Op& op, std::vector<ValueId> operands,
                            const std::optional<TensorType>& declared) {
  if (op.name() == Reshape::kName || operands.size() == 1) op.infer(graph_.types(operands));
  return PaddedNode(*this, op, std::move(operands), declared).add();
}

ValueId Builder::padded(ValueId x, std::optional<Padding> padding) {
  if (!padding) return x;
  x = pad(x, padding->axis, 0, std::max<int64_t>(2 - shape(x)[padding->axis], 0));
  // A copy, since x itself may be read as an ordinary value elsewhere.
  Reshape copy;
  copy.shape = shape(x);
  const ValueId result = add_node(copy, {x})[0];
  facts(result).padding = padding;
  hold(padding->count);
  if (!facts(padding->count).most) facts(padding->count).most = copy.shape[padding->axis];
  return result;
}

ValueId Builder::unpadded(ValueId x) { return padding(x) ? producer(x)->inputs[0] : x; }

ValueId Builder::masked(ValueId x, double fill) {
  const std::optional<Padding> own = padding(x);
  if (!own) return x;
  const ValueId positions = iota(shape(x)[own->axis], rank(x) - 1 - own->axis);
  return select(compare(Compare::Kind::Less, positions, own->count), unpadded(x), scalar(fill, x));
}

}  // namespace tg::onnx
