#include "backends/ethos_u/register_file.hpp"

#include "backends/ethos_u/payload.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace tg::ethos_u {
namespace {

const char* operation_name(uint16_t code) {
  switch (code) {
    case kStop:
      return "STOP";
    case kInterrupt:
      return "IRQ";
    case kConv:
      return "CONV";
    case kDepthwise:
      return "DEPTHWISE";
    case kPool:
      return "POOL";
    case kElementwise:
      return "ELEMENTWISE";
    case kResize:
      return "RESIZE";
    case kDmaStart:
      return "DMA_START";
    case kDmaWait:
      return "DMA_WAIT";
    case kKernelWait:
      return "KERNEL_WAIT";
    case kPmuMask:
      return "PMU_MASK";
    default:
      return "unknown";
  }
}

/// Calls visit(offset, code, parameter, value) for each command up to and with the stop.
template <class Visit>
void for_each_command(ByteSpan commands, const RegisterSet& set, const Visit& visit) {
  for (size_t at = 0; at < commands.size();) {
    const auto code = load<uint16_t>(&commands[at]);
    const auto parameter = load<uint16_t>(&commands[at + 2]);
    const size_t size = set.find(code) && code & kHasData ? 8 : 4;
    if (size > commands.size() - at) break;
    const int64_t value =
        size == 4 ? parameter : int64_t{parameter} << 32 | load<uint32_t>(&commands[at + 4]);
    visit(static_cast<int64_t>(at), code, parameter, value);
    if (code == kStop) return;
    at += size;
  }
  fault("the command stream ends without a stop");
}

void check_made_for(const Payload& payload, const Identity& identity) {
  if (payload.configuration != identity.configuration) {
    fault(
        "it was compiled for {} (configuration word {:#x}), and the driver of an {} ({:#x}) "
        "refuses it",
        configuration_name(payload.configuration), payload.configuration,
        configuration_name(identity.configuration), identity.configuration);
  }
  const uint32_t known = architecture_word(identity.configuration);
  if (payload.architecture >> 20 != known >> 20) {
    fault("it needs architecture {}.{}, and only {}.0 is known", payload.architecture >> 28,
          payload.architecture >> 20 & 0xFF, known >> 28);
  }
}

}  // namespace

std::vector<Command> split_commands(ByteSpan payload, const RegisterSet& set) {
  std::vector<Command> commands;
  for_each_command(parse_payload(payload).commands, set,
                   [&](int64_t offset, uint16_t code, uint16_t, int64_t value) {
                     const RegisterSet::Entry* entry = set.find(code);
                     commands.push_back({offset, entry ? entry->name : operation_name(code), value,
                                         entry != nullptr});
                   });
  return commands;
}

Program RegisterFile::decode(ByteSpan payload, const LayerTable& layers, const Npu& npu,
                             const Identity& identity, const Start& start) {
  const Payload parts = parse_payload(payload);
  check_made_for(parts, identity);
  Program program{{},
                  layers.names(),
                  static_cast<int>(npu.kernels_in_flight),
                  static_cast<int>(npu.transfers_in_flight)};
  const auto follow = [&](uint16_t code, uint16_t parameter,
                          int64_t value) -> std::optional<Instruction> {
    if (const RegisterSet::Entry* entry = set_.find(code)) {
      if (parameter & ~entry->known_bits)
        fault("{} is set to {:#x}, which has bits of no known meaning", entry->name, parameter);
      values_[RegisterSet::slot(code)] = value;
      return std::nullopt;
    }
    if (code == kStop || code == kInterrupt || code == kPmuMask) return std::nullopt;
    if (code != kDmaWait && code != kKernelWait) return start(code, parameter);
    return Instruction{Wait{code == kDmaWait ? Queue::Transfers : Queue::Kernels, parameter}};
  };
  for_each_command(
      parts.commands, set_, [&](int64_t offset, uint16_t code, uint16_t parameter, int64_t value) {
        const size_t index = program.instructions.size();
        const auto place = [&] {
          const int layer = layers.layer_of(index);
          return fmt::format(
              "instruction {} (at byte {} of the stream{})", index, offset,
              layer == Instruction::kNoLayer ? "" : ", layer " + quote(program.layers[layer]));
        };
        in_context(place, [&] {
          std::optional<Instruction> instruction = follow(code, parameter, value);
          if (!instruction) return;
          instruction->layer = layers.layer_of(index);
          instruction->stream_offset = offset;
          program.instructions.push_back(std::move(*instruction));
        });
      });
  return program;
}

int64_t RegisterFile::operator[](Register code) const {
  if (!is_set(code)) fault("it needs {}, which the stream has not set", name(code));
  return *values_[RegisterSet::slot(code)];
}

int64_t RegisterFile::address(Register code) const {
  return (*this)[code] & ((int64_t{1} << address_bits_) - 1);
}

int64_t RegisterFile::stride(Register code) const {
  const int unused = 64 - address_bits_;
  return (*this)[code] << unused >> unused;
}

int32_t RegisterFile::number(Register code, DType type) const {
  return is_signed(type) ? static_cast<int16_t>((*this)[code])
                         : static_cast<int32_t>((*this)[code]);
}

Extent RegisterFile::output_shape() const {
  return {(*this)[kOfmHeightM1] + 1, (*this)[kOfmWidthM1] + 1, (*this)[kOfmDepthM1] + 1};
}

Extent RegisterFile::block() const {
  return {(*this)[kOfmBlkHeightM1] + 1, (*this)[kOfmBlkWidthM1] + 1, (*this)[kOfmBlkDepthM1] + 1};
}

FeatureMap RegisterFile::encoding(const MapRegisters& names, int most_bytes) const {
  const int64_t precision = (*this)[names.precision];
  const int64_t width_log2 = names.width_log2.of(precision);
  if (1 << width_log2 > (kSigned.of(precision) ? most_bytes : 1))
    fault("the element type in {} is not known", name(names.precision));
  constexpr DType kSignedTypes[] = {DType::I8, DType::I16, DType::I32, DType::I64};
  FeatureMap map;
  map.type = kSigned.of(precision) ? kSignedTypes[width_log2] : DType::U8;
  map.zero_point = number(names.zero_point, map.type);
  return map;
}

FeatureMap RegisterFile::placed(FeatureMap map, const MapRegisters& names,
                                const Extent& shape) const {
  const int64_t format = kFormat.of((*this)[names.precision]);
  if (format > 1) fault("the layout in {} is not known", name(names.precision));
  map.layout = format == 0 ? Layout::Linear : Layout::Nhcwb16;
  map.region = region_number(names.region);
  map.shape = shape;
  for (int tile = 0; tile < 4; ++tile) map.base[tile] = address(names.base(tile));
  map.left_width = (*this)[names.width0] + 1;
  map.left_top_height = (*this)[names.height0] + 1;
  map.right_top_height = (*this)[names.height1] + 1;
  map.stride_y = stride(names.stride_y);
  if (map.layout == Layout::Linear) {
    map.stride_x = stride(names.stride_x);
  } else {
    map.stride_x = kBrickChannels * byte_width(map.type);
    map.stride_brick = stride(names.stride_c);
  }
  return map;
}

Extent RegisterFile::broadcast_shape(Register code, Extent shape) const {
  if (kBroadcastHeight.of((*this)[code])) shape.height = 1;
  if (kBroadcastWidth.of((*this)[code])) shape.width = 1;
  if (kBroadcastChannels.of((*this)[code])) shape.channels = 1;
  return shape;
}

KernelAxis RegisterFile::axis(const AxisRegisters& names) const {
  const int64_t bits = (*this)[kKernelStride];
  KernelAxis axis;
  axis.stride = 1 + names.stride_low.of(bits) + 2 * names.stride_high.of(bits);
  axis.dilation = 1 + names.dilated.of(bits);
  if ((*this)[names.reach] % axis.dilation != 0) fault("its kernel size does not fit its dilation");
  axis.taps = (*this)[names.reach] / axis.dilation + 1;
  axis.pad_before = (*this)[names.pad_before];
  axis.pad_after = (*this)[names.pad_after];
  return axis;
}

void RegisterFile::read_window(Matrix& matrix) const {
  matrix.y = axis(kAxisY);
  matrix.x = axis(kAxisX);
  if (kSplitInFours.of((*this)[kKernelStride]))
    fault("the effect of 4x4 kernel splitting is not known");
  if (matrix.kind == Matrix::Kind::Conv && kTapsFirst.of((*this)[kKernelStride]))
    matrix.traversal = Matrix::Traversal::TapsFirst;
  // The modes have the order of Matrix::Upscale.
  if ((*this)[kIfmUpscale] > 2) fault("upscaling mode {} is not known", (*this)[kIfmUpscale]);
  matrix.upscale = static_cast<Matrix::Upscale>((*this)[kIfmUpscale]);
  matrix.input.shape.channels = (*this)[kIfmDepthM1] + 1;
  matrix.input.shape = matrix.input_pixels();
}

ByteRange RegisterFile::transfer_end(Register region_code, Register address_code) const {
  return {kRegionIsLocal.of((*this)[region_code]) ? region::kLocal : region_number(region_code),
          address(address_code), address(kDma0Len)};
}

}  // namespace tg::ethos_u
