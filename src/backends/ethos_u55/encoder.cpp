#include "backends/ethos_u/command_writer.hpp"
#include "backends/ethos_u55/blocks.hpp"
#include "backends/ethos_u55/commands.hpp"
#include "backends/ethos_u55/stream.hpp"
#include "base/error.hpp"

namespace tg::ethos_u::u55 {
namespace {

int64_t round_bits(Rounding rounding) {
  require(rounding != Rounding::HalfAway, "this rounding");
  return kRoundMode.holding(rounding == Rounding::Double  ? kRoundDouble
                            : rounding == Rounding::Floor ? kRoundTruncate
                                                          : kRoundNatural);
}

class Encoder {
 public:
  explicit Encoder(const Npu& npu) : npu_(npu), out_(kRegisters, identity_of(npu).address_bits) {
    if (npu.product > 0) out_.set(kParallelMode, npu.arrays - 1);
  }

  Bytes finish() { return out_.finish(identity_of(npu_)); }

  void operator()(const Matrix& matrix) {
    require(matrix.kind != Matrix::Kind::Product, "product");
    write_input(matrix.input, 0);
    out_.write_window(matrix);
    write_kernel(matrix, !matrix.has_weights());
    if (matrix.has_weights()) {
      write_streams(matrix);
      return out_.start(matrix.kind == Matrix::Kind::Conv ? kConv : kDepthwise);
    }
    // The hardware divides exactly when there is padding.
    const bool padded = matrix.is_padded();
    if (matrix.kind == Matrix::Kind::Sum) require(!padded, "a sum over a padded window");
    if (matrix.kind == Matrix::Kind::Average) {
      require(padded && matrix.stage.scale == Scale{},
              "an average with a scale, or without padding");
    }
    write_scale(kOfmScale, matrix.stage.scale);
    out_.start(kPool, matrix.kind == Matrix::Kind::Max          ? kPoolMax
                      : matrix.kind == Matrix::Kind::ChannelSum ? kPoolReduceSum
                                                                : kPoolAverage);
  }

  void operator()(const Vector& vector) {
    using enum Vector::Kind;
    // Only the second feature map can be broadcast, but either can be the first operand.
    const auto is_whole = [&](const Vector::Operand& operand) {
      return !operand.constant && operand.map.shape == vector.output.shape;
    };
    const bool swapped = !vector.is_unary() && !is_whole(vector.operands[0]);
    const Vector::Operand& whole = vector.operands[swapped ? 1 : 0];
    require(is_whole(whole), "broadcasting every operand");
    const bool adds = vector.kind == Add || vector.kind == Sub;
    const bool scaled =
        adds || vector.kind == Mul || vector.kind == LeakyRelu || vector.kind == Abs;
    require(adds || std::ranges::all_of(vector.operands,
                                        [](auto& one) { return one.scale == Scale{}; }),
            "a scale on this operand");
    require(scaled || vector.stage.scale == Scale{}, "a scale on this operation");
    require(whole.map.type != DType::I32 || vector.stage.scale.multiplier == 1,
            "a multiplier on int32");

    write_input(whole.map, adds ? write_operand_scales(vector) : 0);
    out_.set(kIfmUpscale, 0);
    if (!vector.is_unary()) write_second_operand(vector, swapped);
    write_scale(kOfmScale, vector.stage.scale);
    write_kernel(vector, scaled);
    out_.start(kElementwise, static_cast<int>(vector.kind));
  }

  void operator()(const Transfer& transfer) {
    out_.write_ends(transfer, transfer.from.size, 0, 0);
    out_.start(kDmaStart);
  }

  void operator()(const Wait& wait) {
    const bool kernels = wait.queue == Queue::Kernels;
    require(wait.outstanding >= 0 && wait.outstanding <= (kernels ? 3 : 1), "a wait of this depth");
    out_.start(kernels ? kKernelWait : kDmaWait, wait.outstanding);
  }

  void operator()(const Barrier&) { out_.start(kKernelWait); }

 private:
  void write_scale(Register code, Scale scale) {
    out_.set(code, int64_t{scale.shift} << 32 | scale.multiplier, 38);
  }
  void write_banks(Register code, int64_t bytes) {
    require(bytes % npu_.local_memory.bank_bytes == 0, "a buffer that ends within a bank");
    out_.set(code, bytes / npu_.local_memory.bank_bytes, 6);
  }

  void write_map(const MapRegisters& names, const FeatureMap& map, int64_t other_precision_bits) {
    out_.write_encoding(names, map, other_precision_bits);
    out_.write_place(names, map);
  }

  void write_input(const FeatureMap& map, int64_t other_precision_bits) {
    write_map(kIfm, map, other_precision_bits);
    out_.set(kIfmDepthM1, map.shape.channels - 1);
  }

  void write_streams(const Matrix& matrix) {
    const auto streams = std::min(npu_.arrays, matrix.output.shape.channels);
    require(std::ssize(matrix.weights) == streams && std::ssize(matrix.channel_scales) == streams,
            "this number of weight streams");
    out_.set(kWeightRegion, matrix.weights[0].region, kRegionNumber.bits);
    out_.set(kScaleRegion, matrix.channel_scales[0].region, kRegionNumber.bits);
    for (int64_t array = 0; array < npu_.arrays; ++array) {
      const StreamRegisters& names = kStreams[array];
      const bool used = array < streams;
      if (used) {
        require(matrix.weights[array].region == matrix.weights[0].region &&
                    matrix.channel_scales[array].region == matrix.channel_scales[0].region,
                "streams in different regions");
        out_.set_address(names.weight_base, matrix.weights[array].offset);
        out_.set_address(names.scale_base, matrix.channel_scales[array].offset);
      }
      out_.set(names.weight_length, used ? matrix.weights[array].size : 0, 32);
      out_.set(names.scale_length, used ? matrix.channel_scales[array].size : 0, 20);
    }
  }

  void write_activation(const OutputStage& stage, DType output) {
    int64_t function = kNoFunction;
    int64_t clip = kClipAsOutput;
    if (stage.function == OutputStage::Function::Tanh) function = kTanh;
    if (stage.function == OutputStage::Function::Sigmoid) function = kSigmoid;
    if (stage.function == OutputStage::Function::Table) {
      const int64_t offset = stage.table.offset - table_memory(npu_).offset;
      require(stage.table.region == region::kLocal && offset >= 0 && offset % kTableSlotBytes == 0,
              "a table at this address");
      function = kFirstTable + offset / kTableSlotBytes;
      if (stage.index_type != output) {
        clip = stage.index_type == DType::U8   ? kClipUint8
               : stage.index_type == DType::I8 ? kClipInt8
                                               : kClipInt16;
      }
    }
    out_.set(kActivation, kFunction.holding(function) | kClipRange.holding(clip));
    out_.set(kActivationMin, stage.min);
    out_.set(kActivationMax, stage.max);
  }

  void write_kernel(const Kernel& kernel, bool global_scale) {
    const FeatureMap& output = kernel.output;
    write_map(kOfm, output, kGlobalScale.holding(global_scale) | round_bits(kernel.stage.rounding));
    out_.write_output_shape(output.shape);
    write_activation(kernel.stage, output.type);
    const Blocking& blocking = kernel.blocking;
    out_.set(kOfmBlkHeightM1, blocking.block.height - 1, 5);
    out_.set(kOfmBlkWidthM1, blocking.block.width - 1, 6);
    out_.set(kOfmBlkDepthM1, blocking.block.channels - 1, 7);
    write_banks(kIfmIbEnd, blocking.input_end);
    write_banks(kAbStart, blocking.accumulator_start);
    require(blocking.accumulator_bits == 32 || blocking.accumulator_bits == 40, "this accumulator");
    out_.set(kAccFormat, blocking.accumulator_bits == 40);
    out_.set(kBlockdep, kernel.overlap, 2);
  }

  void write_second_operand(const Vector& vector, bool swapped) {
    const Vector::Operand& second = vector.operands[swapped ? 0 : 1];
    require(byte_width(vector.operands[0].map.type) == byte_width(vector.operands[1].map.type),
            "operands of different widths");
    int64_t bits = kSecondIsFirstOperand.holding(swapped);
    if (second.constant) {
      require(second.map.type != DType::I32, "an int32 constant in a register");
      out_.write_encoding(kIfm2, second.map, 0);
      out_.set(kIfm2Scalar, *second.constant);
      bits |= kSecondIsConstant.holding(1);
    } else {
      write_map(kIfm2, second.map, 0);
      bits |= broadcast_bits(second.map.shape, vector.output.shape);
    }
    out_.set(kIfm2Broadcast, bits);
    write_banks(kIfm2IbStart, vector.blocking.second_input_start);
  }

  /// Returns the bits of IFM_PRECISION that say how the scales apply.
  int64_t write_operand_scales(const Vector& vector) {
    const Scale first = vector.operands[0].scale;
    const Scale second = vector.operands[1].scale;
    const int bytes = byte_width(vector.operands[0].map.type);
    if (vector.lift == 0) {
      require(first.shift == 0 && second.shift == 0, "operand scales that shift without a lift");
      require(bytes < 4 || (first == Scale{} && second == Scale{}), "scales on int32 operands");
      out_.set(kOpaScale, first.multiplier);
      out_.set(kOpbScale, second.multiplier);
      return 0;
    }
    const Scale half = to_scale(0.5);
    const Scale scaled = second == half ? first : second;
    require(bytes < 4 && vector.lift == operand_lift(bytes) && (first == half || second == half) &&
                scaled.shift >= vector.lift,
            "these operand scales");
    write_scale(kOpaScale, {scaled.multiplier, scaled.shift - vector.lift});
    out_.set(kOpbScale, 0);
    return kScaledOperand.holding(second == half ? 1 : 2) | round_bits(vector.operand_rounding);
  }

  const Npu& npu_;
  CommandWriter out_;
};

}  // namespace

Bytes encode(const Program& program, const Npu& npu) {
  Encoder encoder(npu);
  for (size_t index = 0; index < program.instructions.size(); ++index) {
    const Instruction& instruction = program.instructions[index];
    in_context([&] { return program.describe(index); },
               [&] {
                 require_integer_core(instruction);
                 require_basic(instruction);
                 std::visit(encoder, instruction.what);
               });
  }
  return encoder.finish();
}

}  // namespace tg::ethos_u::u55
