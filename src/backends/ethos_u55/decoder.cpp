#include <algorithm>

#include "backends/ethos_u55/blocks.hpp"
#include "backends/ethos_u55/commands.hpp"
#include "backends/ethos_u55/payload.hpp"
#include "backends/ethos_u55/stream.hpp"
#include "base/error.hpp"
#include "base/text.hpp"

namespace tg::ethos_u {
namespace {

/// The registers as the commands so far have left them. Their values after a reset are not public,
/// so reading one that the stream never set is a fault.
class Registers {
 public:
  /// A register with a data word holds it in its low 32 bits, and the parameter above them.
  void set(uint16_t code, int64_t value) { values_[slot(code)] = value; }
  bool is_set(Register code) const { return values_[slot(code)].has_value(); }
  int64_t operator[](Register code) const {
    if (!is_set(code)) fault("it needs {}, which the stream has not set", register_name(code));
    return *values_[slot(code)];
  }

 private:
  static size_t slot(uint16_t code) { return (code & 0xFF) | (code & kHasData ? 0x100 : 0); }

  std::array<std::optional<int64_t>, 0x200> values_;
};

/// Turns the registers' state into the instruction that an operation starts.
class InstructionReader {
 public:
  InstructionReader(const Registers& registers, const Npu& npu) : r_(registers), npu_(npu) {}

  Matrix convolution(Matrix::Kind kind) const {
    Matrix matrix = windowed(kind);
    if (kGlobalScale.of(r_[kOfmPrecision]))
      fault("a convolution with one global scale is not known");
    const int64_t arrays = r_.is_set(kParallelMode) ? (r_[kParallelMode] & 1) + 1 : 1;
    if (arrays > npu_.arrays) fault("PARALLEL_MODE asks for two MAC arrays, and this NPU has one");
    for (int64_t array = 0; array < std::min(arrays, matrix.output.shape.channels); ++array) {
      const StreamRegisters& stream = kStreams[array];
      matrix.weights.push_back({region_number(kWeightRegion), address(stream.weight_base),
                                r_[stream.weight_length] & UINT32_MAX});
      matrix.channel_scales.push_back({region_number(kScaleRegion), address(stream.scale_base),
                                       r_[stream.scale_length] & 0xFFFFF});
    }
    return matrix;
  }

  Matrix pool(int mode) const {
    if (mode > kPoolReduceSum) fault("pooling mode {} is not known", mode);
    Matrix matrix = windowed(mode == kPoolMax       ? Matrix::Kind::Max
                             : mode == kPoolAverage ? Matrix::Kind::Sum
                                                    : Matrix::Kind::ChannelSum);
    const bool padded = matrix.is_padded();
    const bool scaled = kGlobalScale.of(r_[kOfmPrecision]);
    if (mode == kPoolAverage && (padded || !scaled)) {
      matrix.kind = Matrix::Kind::Average;
    } else if (scaled) {
      matrix.stage.scale = scale(kOfmScale);
    }
    return matrix;
  }

  Vector elementwise(int mode) const {
    // The modes have the order of Vector::Kind.
    if (mode > static_cast<int>(Vector::Kind::ShiftLeft))
      fault("elementwise mode {} is not known", mode);
    Vector vector;
    vector.kind = static_cast<Vector::Kind>(mode);
    read_kernel(vector);
    if (r_.is_set(kIfmUpscale) && r_[kIfmUpscale] != 0)
      fault("the effect of upscaling an elementwise operand is not known");
    vector.operands.push_back({feature_map(kIfm, vector.output.shape)});
    if (!vector.is_unary()) read_second_operand(vector);
    const bool wide = vector.operands[0].map.type == DType::I32;
    switch (vector.kind) {
      case Vector::Kind::Add:
      case Vector::Kind::Sub:
        if (!wide) read_operand_scales(vector);
        [[fallthrough]];
      case Vector::Kind::Mul:
      case Vector::Kind::LeakyRelu:
      case Vector::Kind::Abs:
        vector.stage.scale = scale(kOfmScale);
        if (wide) vector.stage.scale.multiplier = 1;
        break;
      default:
        break;
    }
    return vector;
  }

  Transfer transfer() const {
    return {transfer_end(kDma0SrcRegion, kDma0Src), transfer_end(kDma0DstRegion, kDma0Dst)};
  }

 private:
  int region_number(Register code) const { return static_cast<int>(kRegionNumber.of(r_[code])); }
  int address_bits() const { return npu_.product == 0 ? 32 : 40; }
  int64_t address(Register code) const { return r_[code] & ((int64_t{1} << address_bits()) - 1); }
  int64_t stride(Register code) const {
    const int unused = 64 - address_bits();
    return r_[code] << unused >> unused;
  }
  Scale scale(Register code) const {
    return {r_[code] & UINT32_MAX, static_cast<int>(r_[code] >> 32 & 63)};
  }
  int32_t number(Register code, DType type) const {
    return is_signed(type) ? static_cast<int16_t>(r_[code]) : static_cast<int32_t>(r_[code]);
  }

  Rounding rounding(Register precision) const {
    switch (kRoundMode.of(r_[precision])) {
      case kRoundDouble:
        return Rounding::Double;
      case kRoundTruncate:
        return Rounding::Floor;
      case kRoundNatural:
        return Rounding::HalfUp;
      default:
        fault("the rounding mode in {} is not known", register_name(precision));
    }
  }

  /// Type and zero point alone.
  FeatureMap encoding(const MapRegisters& names) const {
    const int64_t precision = r_[names.precision];
    const int64_t width_log2 = names.width_log2.of(precision);
    if (width_log2 > (kSigned.of(precision) ? 2 : 0)) {
      fault("the element type in {} is not known", register_name(names.precision));
    }
    constexpr DType kSignedTypes[] = {DType::I8, DType::I16, DType::I32};
    FeatureMap map;
    map.type = kSigned.of(precision) ? kSignedTypes[width_log2] : DType::U8;
    map.zero_point = number(names.zero_point, map.type);
    return map;
  }

  FeatureMap feature_map(const MapRegisters& names, const Extent& shape) const {
    FeatureMap map = encoding(names);
    const int64_t format = kFormat.of(r_[names.precision]);
    if (format > 1) fault("the layout in {} is not known", register_name(names.precision));
    map.layout = format == 0 ? Layout::Linear : Layout::Nhcwb16;
    map.region = region_number(names.region);
    map.shape = shape;
    for (int tile = 0; tile < 4; ++tile) map.base[tile] = address(names.base(tile));
    map.left_width = r_[names.width0] + 1;
    map.left_top_height = r_[names.height0] + 1;
    map.right_top_height = r_[names.height1] + 1;
    map.stride_y = stride(names.stride_y);
    if (map.layout == Layout::Linear) {
      map.stride_x = stride(names.stride_x);
    } else {
      map.stride_x = kBrickChannels * byte_width(map.type);
      map.stride_brick = stride(names.stride_c);
    }
    return map;
  }

  OutputStage output_stage(DType output) const {
    OutputStage stage;
    stage.rounding = rounding(kOfmPrecision);
    switch (kClipRange.of(r_[kActivation])) {
      case kClipAsOutput:
        stage.index_type = output;
        break;
      case kClipUint8:
        stage.index_type = DType::U8;
        break;
      case kClipInt8:
        stage.index_type = DType::I8;
        break;
      case kClipInt16:
        stage.index_type = DType::I16;
        break;
      default:
        fault("the clipping range in ACTIVATION is not known");
    }
    stage.min = number(kActivationMin, stage.index_type);
    stage.max = number(kActivationMax, stage.index_type);
    const int64_t function = kFunction.of(r_[kActivation]);
    if (function >= kFirstTable && function <= kLastTable) {
      stage.function = OutputStage::Function::Table;
      stage.table = table_memory(npu_);
      stage.table.offset += (function - kFirstTable) * kTableSlotBytes;
      stage.table.size = table_bytes(stage.index_type, output);
    } else if (function == kTanh || function == kSigmoid) {
      stage.function =
          function == kTanh ? OutputStage::Function::Tanh : OutputStage::Function::Sigmoid;
    } else if (function != kNoFunction) {
      fault("activation function {} is not known", function);
    }
    return stage;
  }

  void read_kernel(Kernel& kernel) const {
    kernel.output =
        feature_map(kOfm, {r_[kOfmHeightM1] + 1, r_[kOfmWidthM1] + 1, r_[kOfmDepthM1] + 1});
    kernel.stage = output_stage(kernel.output.type);
    kernel.overlap = static_cast<int>(r_[kBlockdep]);
    Blocking& blocking = kernel.blocking;
    blocking.block = {r_[kOfmBlkHeightM1] + 1, r_[kOfmBlkWidthM1] + 1, r_[kOfmBlkDepthM1] + 1};
    blocking.input_end = r_[kIfmIbEnd] * npu_.local_memory.bank_bytes;
    blocking.accumulator_start = r_[kAbStart] * npu_.local_memory.bank_bytes;
    blocking.end = usable_banks(kernel, npu_) * npu_.local_memory.bank_bytes;
    if (r_[kAccFormat] > 1)
      fault("the effect of accumulator format {} is not known", r_[kAccFormat]);
    blocking.accumulator_bits = r_[kAccFormat] == 0 ? 32 : 40;
  }

  KernelAxis axis(const AxisRegisters& names) const {
    const int64_t bits = r_[kKernelStride];
    KernelAxis axis;
    axis.stride = 1 + names.stride_low.of(bits) + 2 * names.stride_high.of(bits);
    axis.dilation = 1 + names.dilated.of(bits);
    if (r_[names.reach] % axis.dilation != 0) fault("its kernel size does not fit its dilation");
    axis.taps = r_[names.reach] / axis.dilation + 1;
    axis.pad_before = r_[names.pad_before];
    axis.pad_after = r_[names.pad_after];
    return axis;
  }

  Matrix windowed(Matrix::Kind kind) const {
    Matrix matrix;
    matrix.kind = kind;
    read_kernel(matrix);
    matrix.y = axis(kAxisY);
    matrix.x = axis(kAxisX);
    if (kSplitInFours.of(r_[kKernelStride]))
      fault("the effect of 4x4 kernel splitting is not known");
    if (kind == Matrix::Kind::Conv && kTapsFirst.of(r_[kKernelStride])) {
      matrix.traversal = Matrix::Traversal::TapsFirst;
    }
    // The modes have the order of Matrix::Upscale.
    if (r_[kIfmUpscale] > 2) fault("upscaling mode {} is not known", r_[kIfmUpscale]);
    matrix.upscale = static_cast<Matrix::Upscale>(r_[kIfmUpscale]);
    matrix.input.shape.channels = r_[kIfmDepthM1] + 1;
    matrix.input = feature_map(kIfm, matrix.input_pixels());
    if (matrix.sums_channels()) matrix.blocking.pass_channels = input_channels_per_pass(matrix);
    return matrix;
  }

  void read_second_operand(Vector& vector) const {
    const int64_t broadcast = r_[kIfm2Broadcast];
    Vector::Operand second;
    if (kSecondIsConstant.of(broadcast)) {
      second.map = encoding(kIfm2);
      second.constant = number(kIfm2Scalar, second.map.type);
    } else {
      Extent shape = vector.output.shape;
      if (kBroadcastHeight.of(broadcast)) shape.height = 1;
      if (kBroadcastWidth.of(broadcast)) shape.width = 1;
      if (kBroadcastChannels.of(broadcast)) shape.channels = 1;
      second.map = feature_map(kIfm2, shape);
      vector.blocking.second_input_start = r_[kIfm2IbStart] * npu_.local_memory.bank_bytes;
    }
    auto& operands = vector.operands;
    operands.insert(kSecondIsFirstOperand.of(broadcast) ? operands.begin() : operands.end(),
                    second);
  }

  void read_operand_scales(Vector& vector) const {
    const int64_t scaled = kScaledOperand.of(r_[kIfmPrecision]);
    if (scaled == 0) {
      vector.operands[0].scale = {r_[kOpaScale] & 0xFFFF, 0};
      vector.operands[1].scale = {r_[kOpbScale] & 0xFFFF, 0};
      return;
    }
    if (scaled > 2) fault("the operand scaling mode in IFM_PRECISION is not known");
    vector.lift = operand_lift(byte_width(vector.operands[0].map.type));
    vector.operand_rounding = rounding(kIfmPrecision);
    const Scale given = scale(kOpaScale);
    vector.operands[scaled - 1].scale = {given.multiplier, std::min(given.shift + vector.lift, 63)};
    vector.operands[2 - scaled].scale = to_scale(0.5);
  }

  ByteRange transfer_end(Register region_code, Register address_code) const {
    if (kStrideMode.of(r_[region_code])) fault("the effect of 2-D and 3-D transfers is not known");
    return {kRegionIsLocal.of(r_[region_code]) ? region::kLocal : region_number(region_code),
            address(address_code), address(kDma0Len)};
  }

  const Registers& r_;
  const Npu& npu_;
};

/// Nothing for an operation that has no effect on results.
std::optional<Instruction> start(uint16_t code, uint16_t parameter,
                                 const InstructionReader& reader) {
  switch (code) {
    case kConv:
      return Instruction{reader.convolution(Matrix::Kind::Conv)};
    case kDepthwise:
      return Instruction{reader.convolution(Matrix::Kind::Depthwise)};
    case kPool:
      return Instruction{reader.pool(parameter)};
    case kElementwise:
      return Instruction{reader.elementwise(parameter)};
    case kDmaStart:
      return Instruction{reader.transfer()};
    case kDmaWait:
      return Instruction{Wait{Queue::Transfers, parameter}};
    case kKernelWait:
      return Instruction{Wait{Queue::Kernels, parameter}};
    case kStop:
    case kInterrupt:
    case kPmuMask:
      return std::nullopt;
    default:
      fault("command {:#06x} is not known", code);
  }
}

/// Calls visit(offset, code, parameter, value) for each command up to and with the stop.
template <class Visit>
void for_each_command(ByteSpan commands, const Visit& visit) {
  for (size_t at = 0; at < commands.size();) {
    const auto code = load<uint16_t>(&commands[at]);
    const auto parameter = load<uint16_t>(&commands[at + 2]);
    const size_t size = register_name(code) && code & kHasData ? 8 : 4;
    if (size > commands.size() - at) break;
    const int64_t value =
        size == 4 ? parameter : int64_t{parameter} << 32 | load<uint32_t>(&commands[at + 4]);
    visit(static_cast<int64_t>(at), code, parameter, value);
    if (code == kStop) return;
    at += size;
  }
  fault("the command stream ends without a stop");
}

}  // namespace

std::vector<Command> split_commands(ByteSpan payload) {
  std::vector<Command> commands;
  for_each_command(parse_payload(payload).commands, [&](int64_t offset, uint16_t code, uint16_t,
                                                        int64_t value) {
    const char* name = register_name(code) ? register_name(code) : operation_name(code);
    commands.push_back({offset, name ? name : "unknown", value, register_name(code) != nullptr});
  });
  return commands;
}

Program decode(ByteSpan payload, const LayerTable& layers, const Npu& npu) {
  const Payload parts = parse_payload(payload);
  if (const uint32_t own = configuration_word(npu); parts.configuration != own) {
    fault(
        "it was compiled for {} (configuration word {:#x}), and the driver of an {} ({:#x}) "
        "refuses it",
        configuration_name(parts.configuration), parts.configuration, configuration_name(own), own);
  }
  if (!is_known_architecture(parts.architecture)) {
    fault("it needs architecture {}.{}, and only 1.0 is known", parts.architecture >> 28,
          parts.architecture >> 20 & 0xFF);
  }
  Program program{{},
                  layers.names(),
                  static_cast<int>(npu.kernels_in_flight),
                  static_cast<int>(npu.transfers_in_flight)};
  Registers registers;
  const InstructionReader reader(registers, npu);
  for_each_command(
      parts.commands, [&](int64_t offset, uint16_t code, uint16_t parameter, int64_t value) {
        const size_t index = program.instructions.size();
        const auto place = [&] {
          const int layer = layers.layer_of(index);
          return fmt::format(
              "instruction {} (at byte {} of the stream{})", index, offset,
              layer == Instruction::kNoLayer ? "" : ", layer " + quote(program.layers[layer]));
        };
        in_context(place, [&] {
          if (const char* name = register_name(code)) {
            if (parameter & ~known_bits(static_cast<Register>(code)))
              fault("{} is set to {:#x}, which has bits of no known meaning", name, parameter);
            registers.set(code, value);
          } else if (auto instruction = start(code, parameter, reader)) {
            instruction->layer = layers.layer_of(index);
            instruction->stream_offset = offset;
            program.instructions.push_back(std::move(*instruction));
          }
        });
      });
  return program;
}

}  // namespace tg::ethos_u
