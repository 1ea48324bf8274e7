#include "backends/ethos_u/command_writer.hpp"

#include <bit>
#include <utility>

#include "backends/ethos_u/payload.hpp"
#include "base/error.hpp"

namespace tg::ethos_u {

void require(bool holds, std::string_view what) {
  if (!holds) fault("an Ethos-U has no encoding for {}", what);
}

void require_integer_core(const Instruction& instruction) {
  require(instruction.core == 0, "a second core");
  const Kernel* kernel = instruction.kernel();
  if (!kernel) return;
  require(!is_float(kernel->output.type), "floats");
  require(instruction.as<Matrix>() || !instruction.as<Vector>()->is_real(), mnemonic(instruction));
  require(kernel->blocking.engine == EngineKind::Fixed, "a choice of engine");
  require(!kernel->stage.has_narrow_sums, "narrow sums");
}

int64_t broadcast_bits(const Extent& operand, const Extent& output) {
  return kBroadcastHeight.holding(operand.height != output.height) |
         kBroadcastWidth.holding(operand.width != output.width) |
         kBroadcastChannels.holding(operand.channels != output.channels);
}

void CommandWriter::start(Operation operation, int64_t parameter) {
  append<uint16_t>(bytes_, operation);
  append(bytes_, static_cast<uint16_t>(parameter));
}

void CommandWriter::set(Register code, int64_t value, int bits) {
  if (value >= int64_t{1} << bits || value < -(int64_t{1} << (bits - 1)))
    fault("{} cannot hold {}", set_.find(code)->name, value);
  value &= (int64_t{1} << bits) - 1;
  if (std::exchange(values_[RegisterSet::slot(code)], value) == value) return;
  append<uint16_t>(bytes_, code);
  append(bytes_, static_cast<uint16_t>(code & kHasData ? value >> 32 : value));
  if (code & kHasData) append(bytes_, static_cast<uint32_t>(value));
}

void CommandWriter::write_encoding(const MapRegisters& names, const FeatureMap& map,
                                   int64_t other_bits) {
  const int width_log2 = std::countr_zero(static_cast<unsigned>(byte_width(map.type)));
  set(names.precision, kSigned.holding(is_signed(map.type)) | names.width_log2.holding(width_log2) |
                           kFormat.holding(map.layout == Layout::Nhcwb16) | other_bits);
  set(names.zero_point, map.zero_point);
}

void CommandWriter::write_place(const MapRegisters& names, const FeatureMap& map) {
  const int64_t brick_row = kBrickChannels * byte_width(map.type);
  require(map.layout == Layout::Linear || map.stride_x == brick_row,
          "gaps between a brick's pixels");
  set(names.region, map.region, kRegionNumber.bits);
  for (int tile = 0; tile < 4; ++tile) set_address(names.base(tile), map.base[tile]);
  set(names.width0, map.left_width - 1);
  set(names.height0, map.left_top_height - 1);
  set(names.height1, map.right_top_height - 1);
  set_address(names.stride_y, map.stride_y);
  set_address(names.stride_x, map.stride_x);
  set_address(names.stride_c,
              map.layout == Layout::Linear ? byte_width(map.type) : map.stride_brick);
}

void CommandWriter::write_output_shape(const Extent& shape) {
  set(kOfmHeightM1, shape.height - 1);
  set(kOfmWidthM1, shape.width - 1);
  set(kOfmDepthM1, shape.channels - 1);
}

int64_t CommandWriter::write_axis(const AxisRegisters& names, const KernelAxis& axis) {
  require(axis.stride <= 4 && axis.dilation <= 2, "this stride or dilation");
  set(names.reach, axis.reach() - 1);
  set(names.pad_before, axis.pad_before, 7);
  set(names.pad_after, axis.pad_after, 8);
  return names.stride_low.holding((axis.stride - 1) % 2) |
         names.stride_high.holding((axis.stride - 1) / 2) |
         names.dilated.holding(axis.dilation - 1);
}

void CommandWriter::write_window(const Matrix& matrix) {
  set(kIfmUpscale, static_cast<int>(matrix.upscale));
  const int64_t down = write_axis(kAxisY, matrix.y);
  const int64_t across = write_axis(kAxisX, matrix.x);
  set(kKernelStride,
      down | across | kTapsFirst.holding(matrix.traversal == Matrix::Traversal::TapsFirst));
}

void CommandWriter::write_ends(const Transfer& transfer, int64_t length, int64_t source_bits,
                               int64_t destination_bits) {
  const auto region_bits = [](int number) {
    return number == region::kLocal ? kRegionIsLocal.holding(1) | kAllArrays : number;
  };
  set(kDma0SrcRegion, region_bits(transfer.from.region) | source_bits);
  set_address(kDma0Src, transfer.from.offset);
  set(kDma0DstRegion, region_bits(transfer.to.region) | destination_bits);
  set_address(kDma0Dst, transfer.to.offset);
  set_address(kDma0Len, length);
}

Bytes CommandWriter::finish(const Identity& identity) {
  start(kStop, 0xFFFF);
  return write_payload({identity.configuration, bytes_});
}

}  // namespace tg::ethos_u
