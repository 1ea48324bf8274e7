#pragma once

#include "npu/program/program.hpp"

// The registers of the native encoding. One list serves the encoder, the decoder and the names: a
// visitor is called as v(number, group, name, member), and for an enumeration also with its last
// value. Stored packages depend on these numbers, so never change one.
namespace tg::described {

inline constexpr int kRegisters = 160;

/// The groups of registers for feature maps. A Product's factor is the second input.
inline constexpr int kOutputMap = 64;
inline constexpr int kMapRegisters = 24;
inline constexpr const char* kMapGroups[] = {"OUT", "IN0", "IN1", "IN2"};

template <class Visitor>
void map_registers(Visitor& v, int index, FeatureMap& map) {
  const int first = kOutputMap + index * kMapRegisters;
  const char* group = kMapGroups[index];
  v(first, group, "REGION", map.region);
  v(first + 1, group, "TYPE", map.type, DType::BF16);
  v(first + 2, group, "LAYOUT", map.layout, Layout::Nhcwb16);
  v(first + 3, group, "HEIGHT", map.shape.height);
  v(first + 4, group, "WIDTH", map.shape.width);
  v(first + 5, group, "CHANNELS", map.shape.channels);
  v(first + 6, group, "ZERO_POINT", map.zero_point);
  v(first + 7, group, "BASE0", map.base[0]);
  v(first + 8, group, "BASE1", map.base[1]);
  v(first + 9, group, "BASE2", map.base[2]);
  v(first + 10, group, "BASE3", map.base[3]);
  v(first + 11, group, "LEFT_WIDTH", map.left_width);
  v(first + 12, group, "LEFT_TOP_HEIGHT", map.left_top_height);
  v(first + 13, group, "RIGHT_TOP_HEIGHT", map.right_top_height);
  v(first + 14, group, "STRIDE_Y", map.stride_y);
  v(first + 15, group, "STRIDE_X", map.stride_x);
  v(first + 16, group, "STRIDE_BRICK", map.stride_brick);
}

template <class Visitor>
void operand_registers(Visitor& v, int index, Vector::Operand& operand) {
  const int first = kOutputMap + index * kMapRegisters;
  const char* group = kMapGroups[index];
  map_registers(v, index, operand.map);
  bool is_constant = operand.constant.has_value();
  int32_t constant = operand.constant.value_or(0);
  v(first + 17, group, "IS_CONSTANT", is_constant);
  v(first + 18, group, "CONSTANT", constant);
  operand.constant = is_constant ? std::optional(constant) : std::nullopt;
  v(first + 19, group, "MULTIPLIER", operand.scale.multiplier);
  v(first + 20, group, "SHIFT", operand.scale.shift);
}

template <class Visitor>
void range_registers(Visitor& v, int first, const char* group, ByteRange& range) {
  v(first, group, "REGION", range.region);
  v(first + 1, group, "OFFSET", range.offset);
  v(first + 2, group, "SIZE", range.size);
}

template <class Visitor>
void axis_registers(Visitor& v, int first, const char* group, KernelAxis& axis) {
  v(first, group, "TAPS", axis.taps);
  v(first + 1, group, "STRIDE", axis.stride);
  v(first + 2, group, "DILATION", axis.dilation);
  v(first + 3, group, "PAD_BEFORE", axis.pad_before);
  v(first + 4, group, "PAD_AFTER", axis.pad_after);
}

template <class Visitor>
void kernel_registers(Visitor& v, Kernel& kernel) {
  map_registers(v, 0, kernel.output);
  OutputStage& stage = kernel.stage;
  v(1, "STAGE", "MULTIPLIER", stage.scale.multiplier);
  v(2, "STAGE", "SHIFT", stage.scale.shift);
  v(3, "STAGE", "ROUNDING", stage.rounding, Rounding::Floor);
  v(4, "STAGE", "MIN", stage.min);
  v(5, "STAGE", "MAX", stage.max);
  v(6, "STAGE", "REAL_MIN", stage.real_min);
  v(7, "STAGE", "REAL_MAX", stage.real_max);
  v(8, "STAGE", "NARROW_SUMS", stage.has_narrow_sums);
  v(9, "STAGE", "FUNCTION", stage.function, OutputStage::Function::Tanh);
  v(10, "STAGE", "INDEX_TYPE", stage.index_type, DType::BF16);
  range_registers(v, 11, "TABLE", stage.table);
  Blocking& blocking = kernel.blocking;
  v(14, "BLOCK", "HEIGHT", blocking.block.height);
  v(15, "BLOCK", "WIDTH", blocking.block.width);
  v(16, "BLOCK", "CHANNELS", blocking.block.channels);
  v(17, "BLOCK", "PASS_CHANNELS", blocking.pass_channels);
  v(18, "BLOCK", "ENGINE", blocking.engine, EngineKind::Scalar);
  v(19, "BLOCK", "DATAFLOW", blocking.dataflow, Dataflow::Inputs);
  v(20, "BLOCK", "KEEPS_WEIGHTS", blocking.keeps_weights);
  v(21, "BLOCK", "OVERLAP", kernel.overlap);
}

/// A matrix that has weights must have one stream of them, and one of scales.
template <class Visitor>
void registers(Visitor& v, Matrix& matrix) {
  kernel_registers(v, matrix);
  map_registers(v, 1, matrix.input);
  axis_registers(v, 22, "Y", matrix.y);
  axis_registers(v, 27, "X", matrix.x);
  v(32, "MATRIX", "UPSCALE", matrix.upscale, Matrix::Upscale::Zeros);
  v(33, "MATRIX", "TRAVERSAL", matrix.traversal, Matrix::Traversal::TapsFirst);
  if (matrix.has_weights()) {
    v(34, "MATRIX", "WEIGHT_BITS", matrix.weight_bits);
    v(35, "MATRIX", "SHARES_SCALE", matrix.shares_scale);
    range_registers(v, 36, "WEIGHTS", matrix.weights[0]);
    range_registers(v, 39, "SCALES", matrix.channel_scales[0]);
  }
  if (matrix.kind == Matrix::Kind::Product) {
    v(42, "MATRIX", "TRANSPOSED", matrix.factor_is_transposed);
    map_registers(v, 2, matrix.factor);
  }
}

template <class Visitor>
void registers(Visitor& v, Vector& vector) {
  kernel_registers(v, vector);
  for (int i = 0; i < vector.operand_count(); ++i) operand_registers(v, i + 1, vector.operands[i]);
  v(43, "VECTOR", "LIFT", vector.lift);
  v(44, "VECTOR", "ROUNDING", vector.operand_rounding, Rounding::Floor);
  v(45, "VECTOR", "FUNCTION", vector.function);
  v(46, "VECTOR", "ALPHA", vector.alpha);
  v(47, "VECTOR", "BETA", vector.beta);
  v(48, "VECTOR", "STEP", vector.step);
  v(49, "VECTOR", "TIES_TO_EVEN", vector.ties_to_even);
}

template <class Visitor>
void registers(Visitor& v, Transfer& transfer) {
  range_registers(v, 50, "FROM", transfer.from);
  range_registers(v, 53, "TO", transfer.to);
}

template <class Visitor>
void registers(Visitor& v, Wait& wait) {
  v(56, "WAIT", "OUTSTANDING", wait.outstanding);
}

template <class Visitor>
void registers(Visitor&, Barrier&) {}

template <class Visitor>
void visit_registers(Visitor& v, Instruction& instruction) {
  v(0, "NPU", "CORE", instruction.core);
  std::visit([&](auto& what) { registers(v, what); }, instruction.what);
}

}  // namespace tg::described
