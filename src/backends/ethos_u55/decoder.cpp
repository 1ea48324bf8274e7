// These points agree with Vela's streams and the reference kernels, but no public source states
// them.
//
// - A plain int32 output ignores the output zero point and the clamp.
// - Elementwise kernels on int32 use only the shift of their scale. A sum over channels uses the
//   multiplier too.
// - When an addition rescales one operand, both are first shifted left by 20 bits (15 for int16),
//   and the other is then halved.
// - A padded average divides by the count of real elements, and rounds halves away from zero.
// - A 16-bit table has 512 pairs of base and slope, interpolated on the low 7 bits. The native
//   sigmoid and tanh equal TFLite's int16 table.
// - BLOCKDEP guards only reading after writing, and counts passes over input channels.
// - The weight decoder takes any mix of fields within Vela's ranges, and the NPU keeps no weights
//   between kernels.
#include <algorithm>

#include "backends/ethos_u/register_file.hpp"
#include "backends/ethos_u55/blocks.hpp"
#include "backends/ethos_u55/commands.hpp"
#include "backends/ethos_u55/stream.hpp"
#include "base/error.hpp"

namespace tg::ethos_u::u55 {
namespace {

/// Turns the registers' state into the instruction that an operation starts.
class InstructionReader {
 public:
  InstructionReader(const RegisterFile& registers, const Npu& npu) : r_(registers), npu_(npu) {}

  Matrix convolution(Matrix::Kind kind) const {
    Matrix matrix = windowed(kind);
    if (kGlobalScale.of(r_[kOfmPrecision]))
      fault("a convolution with one global scale is not known");
    const int64_t arrays = r_.is_set(kParallelMode) ? (r_[kParallelMode] & 1) + 1 : 1;
    if (arrays > npu_.arrays) fault("PARALLEL_MODE asks for two MAC arrays, and this NPU has one");
    for (int64_t array = 0; array < std::min(arrays, matrix.output.shape.channels); ++array) {
      const StreamRegisters& stream = kStreams[array];
      matrix.weights.push_back({r_.region_number(kWeightRegion), r_.address(stream.weight_base),
                                r_[stream.weight_length] & UINT32_MAX});
      matrix.channel_scales.push_back({r_.region_number(kScaleRegion),
                                       r_.address(stream.scale_base),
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
    if (kStrideMode.of(r_[kDma0SrcRegion] | r_[kDma0DstRegion]))
      fault("the effect of 2-D and 3-D transfers is not known");
    return {r_.transfer_end(kDma0SrcRegion, kDma0Src), r_.transfer_end(kDma0DstRegion, kDma0Dst)};
  }

 private:
  Scale scale(Register code) const {
    return {r_[code] & UINT32_MAX, static_cast<int>(r_[code] >> 32 & 63)};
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
        fault("the rounding mode in {} is not known", r_.name(precision));
    }
  }

  FeatureMap feature_map(const MapRegisters& names, const Extent& shape) const {
    return r_.placed(r_.encoding(names, 4), names, shape);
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
    stage.min = r_.number(kActivationMin, stage.index_type);
    stage.max = r_.number(kActivationMax, stage.index_type);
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
    kernel.output = feature_map(kOfm, r_.output_shape());
    kernel.stage = output_stage(kernel.output.type);
    kernel.overlap = static_cast<int>(r_[kBlockdep]);
    Blocking& blocking = kernel.blocking;
    blocking.block = r_.block();
    blocking.input_end = r_[kIfmIbEnd] * npu_.local_memory.bank_bytes;
    blocking.accumulator_start = r_[kAbStart] * npu_.local_memory.bank_bytes;
    blocking.end = usable_banks(kernel, npu_) * npu_.local_memory.bank_bytes;
    if (r_[kAccFormat] > 1)
      fault("the effect of accumulator format {} is not known", r_[kAccFormat]);
    blocking.accumulator_bits = r_[kAccFormat] == 0 ? 32 : 40;
  }

  Matrix windowed(Matrix::Kind kind) const {
    Matrix matrix;
    matrix.kind = kind;
    read_kernel(matrix);
    r_.read_window(matrix);
    matrix.input = feature_map(kIfm, matrix.input.shape);
    if (matrix.sums_channels()) matrix.blocking.pass_channels = input_channels_per_pass(matrix);
    return matrix;
  }

  void read_second_operand(Vector& vector) const {
    const int64_t broadcast = r_[kIfm2Broadcast];
    Vector::Operand second;
    if (kSecondIsConstant.of(broadcast)) {
      second.map = r_.encoding(kIfm2, 4);
      second.constant = r_.number(kIfm2Scalar, second.map.type);
    } else {
      second.map = feature_map(kIfm2, r_.broadcast_shape(kIfm2Broadcast, vector.output.shape));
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

  const RegisterFile& r_;
  const Npu& npu_;
};

Instruction start(uint16_t code, int parameter, const InstructionReader& reader) {
  switch (code) {
    case kConv:
      return {reader.convolution(Matrix::Kind::Conv)};
    case kDepthwise:
      return {reader.convolution(Matrix::Kind::Depthwise)};
    case kPool:
      return {reader.pool(parameter)};
    case kElementwise:
      return {reader.elementwise(parameter)};
    case kDmaStart:
      return {reader.transfer()};
    default:
      fault("command {:#06x} is not known", code);
  }
}

}  // namespace

Program decode(ByteSpan payload, const LayerTable& layers, const Npu& npu) {
  const Identity identity = identity_of(npu);
  RegisterFile registers(kRegisters, identity.address_bits);
  const InstructionReader reader(registers, npu);
  return registers.decode(payload, layers, npu, identity, [&](uint16_t code, int parameter) {
    return start(code, parameter, reader);
  });
}

}  // namespace tg::ethos_u::u55
