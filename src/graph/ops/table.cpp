#include "graph/ops/table.hpp"

#include "base/fixed_point.hpp"
#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/table16.hpp"

namespace tg::ops {

std::vector<TensorType> Table::infer(Types inputs) const {
  expect_inputs(inputs, 1);
  const bool interpolates = inputs[0].dtype == DType::I16;
  if (std::ssize(entries) != (interpolates ? kTable16Steps + 1 : 256))
    bad_input("its {} entries do not fit {}", entries.size(), describe(inputs[0]));
  const DType dtype = interpolates ? DType::I16 : DType::I8;
  for (const int64_t entry : entries) expect_range("entry", entry, lowest(dtype), highest(dtype));
  return one_output(inputs[0], inputs[0].shape);
}

std::optional<std::string> Table::obstacle(Types inputs, Types outputs) const {
  const TensorType& in = inputs[0];
  const TensorType& out = outputs[0];
  const bool keeps_fraction = in.dtype == DType::I16 && out.dtype == DType::I32 && !out.quant;
  return obstacle_unless(is_quantised(in) && is_signed(in.dtype) &&
                             (keeps_fraction || (is_quantised(out) && out.dtype == in.dtype)),
                         inputs, outputs);
}

void Table::evaluate(Tensors inputs, Tensors outputs) const {
  constexpr int64_t kStep = 1 << kTableFractionBits;
  WorkVector<int64_t> values = ints(inputs[0]);
  const DType dtype = inputs[0].type.dtype;
  const int dropped = outputs[0].type.dtype == DType::I16 ? kTableFractionBits : 0;
  const IntRange range = Bounds().stored(outputs[0].type);
  for (int64_t& value : values) {
    const int64_t index = value - lowest(dtype);
    if (dtype == DType::I8) {
      value = entries[index];
      continue;
    }
    const int64_t* pair = &entries[index / kStep];
    const int64_t fine =
        pair[0] * kStep + static_cast<int16_t>(pair[1] - pair[0]) * (index % kStep);
    value = range.clamp(round_shift(fine, dropped, Rounding::HalfUp));
  }
  outputs[0].set_ints(values);
}

}  // namespace tg::ops
