#include "graph/ops/scatter.hpp"

#include <algorithm>

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::ops {
namespace {

constexpr const char* kScatterKinds[] = {"replace", "add", "mul", "min", "max"};

/// Sums and products are taken as `Arithmetic`, so that integers wrap.
template <class Arithmetic, class T>
WorkVector<T> scattered(Scatter::Kind kind, WorkVector<T> values, const WorkVector<int64_t>& rows,
                        const WorkVector<T>& updates) {
  for (size_t i = 0; i < updates.size(); ++i) {
    const size_t length = updates.size() / rows.size();
    T& value = values[rows[i / length] * length + i % length];
    const T update = updates[i];
    value = kind == Scatter::Kind::Add   ? static_cast<T>(static_cast<Arithmetic>(value) + update)
            : kind == Scatter::Kind::Mul ? static_cast<T>(static_cast<Arithmetic>(value) * update)
            : kind == Scatter::Kind::Min ? std::min(value, update)
            : kind == Scatter::Kind::Max ? std::max(value, update)
                                         : update;
  }
  return values;
}

}  // namespace

void Scatter::fields(FieldVisitor& visitor) { visitor.field("kind", kind, kScatterKinds); }

std::vector<TensorType> Scatter::infer(Types inputs) const {
  expect_inputs(inputs, 3);
  expect_axis(0, inputs[0]);
  expect_rank("index tensor", inputs[1], 1);
  Shape rows = inputs[0].shape;
  rows[0] = inputs[1].shape[0];
  if (is_float(inputs[1].dtype) || inputs[2].shape != rows) {
    bad_input("indices {} and updates {} do not fit {}", describe(inputs[1]), describe(inputs[2]),
              describe(inputs[0]));
  }
  return one_output(inputs[0], inputs[0].shape);
}

std::optional<std::string> Scatter::obstacle(Types inputs, Types outputs) const {
  return obstacle_unless(inputs[0].same_encoding(outputs[0]) &&
                             inputs[2].same_encoding(outputs[0]) &&
                             (kind == Scatter::Kind::Replace || !outputs[0].quant),
                         inputs, outputs);
}

void Scatter::evaluate(Tensors inputs, Tensors outputs) const {
  const TensorType& type = inputs[0].type;
  WorkVector<int64_t> rows = ints(inputs[1]);
  for (int64_t& row : rows) {
    expect_range("index", row, -type.shape[0], type.shape[0] - 1);
    if (row < 0) row += type.shape[0];
  }
  if (is_float(type.dtype)) {
    return outputs[0].set_doubles(
        scattered<double>(kind, doubles(inputs[0]), rows, doubles(inputs[2])));
  }
  outputs[0].set_ints(scattered<uint64_t>(kind, ints(inputs[0]), rows, ints(inputs[2])));
}

}  // namespace tg::ops
