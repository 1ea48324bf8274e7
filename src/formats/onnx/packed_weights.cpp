#include "formats/onnx/packed_weights.hpp"

#include "base/error.hpp"
#include "base/math.hpp"

namespace tg::onnx {
namespace {

/// `parts` are the numbers, the scales and any zero points.
Bytes repacked(const BlockLayout& layout, const std::vector<Tensor>& parts) {
  const int middle = 1 << (layout.bits - 1);
  const int64_t groups = ceil_div(layout.columns, layout.format.group);
  const auto row_of = [&](const Tensor& part, int64_t row) {
    return part.storage->data() + row * (std::ssize(*part.storage) / layout.rows);
  };
  const auto number_at = [is_byte = layout.bits == 8](const uint8_t* row, int64_t i) {
    return is_byte ? row[i] : row[i / 2] >> i % 2 * 4 & 15;
  };
  Bytes matrix(layout.panels * layout.panel_bytes);
  std::vector<int8_t> numbers(layout.columns);
  std::vector<float> offsets(groups);
  for (int64_t row = 0; row < layout.rows; ++row) {
    const uint8_t* stored = row_of(parts[0], row);
    for (int64_t i = 0; int8_t& number : numbers)
      number = static_cast<int8_t>(number_at(stored, i++) - middle);
    const std::span<const float> scales = parts[1].as<float>().subspan(row * groups, groups);
    for (int64_t i = 0; layout.format.has_offsets && i < groups; ++i) {
      const float zero = parts[2].type.dtype == DType::F32
                             ? parts[2].as<float>()[row * groups + i]
                             : static_cast<float>(number_at(row_of(parts[2], row), i));
      offsets[i] = (static_cast<float>(middle) - zero) * scales[i];
    }
    layout.set_row(matrix.data(), row, numbers, scales, offsets);
  }
  return matrix;
}

}  // namespace

std::optional<ValueId> as_blocks(Builder& builder, const PackedWeights& weights) {
  const auto& [numbers, scales, zero_points, rows, columns, bits, block] = weights;
  const auto holds = [&](ValueId id, DType dtype, int64_t count) {
    return builder.is_constant(id) && builder.dtype(id) == dtype &&
           builder.type(id).elements() == count;
  };
  const int64_t groups = ceil_div(columns, block);
  if (!builder.import().options.is_for_host || bits < 4 || rows * columns == 0 ||
      (block != 16 && block % kStepColumns != 0) ||
      !holds(numbers, DType::U8, rows * groups * block * bits / 8) ||
      !holds(scales, DType::F32, rows * groups) ||
      (zero_points && !holds(*zero_points, DType::F32, rows * groups) &&
       !holds(*zero_points, DType::U8, rows * ceil_div(groups * bits, 8))))
    return std::nullopt;
  const TensorType type = TensorType::in_blocks(
      {integer_element(bits), block, true, zero_points.has_value()}, rows, columns);
  verify(type);
  builder.reserve({DType::U8, {type.bytes()}});
  std::vector<Tensor> parts{builder.contents(numbers), builder.contents(scales)};
  if (zero_points) parts.push_back(builder.contents(*zero_points));
  std::string recipe = fmt::format("blocks {} {} {} {}", rows, columns, bits, block);
  for (const Tensor& part : parts)
    recipe += fmt::format(" {} {}", dtype_name(part.type.dtype), part.storage->identity());
  return builder.constant({type, TensorBytes::deferred(recipe, type.bytes(), [=] {
                             return repacked(type.layout(), parts);
                           })});
}

}  // namespace tg::onnx
