#include <algorithm>

#include "backends/ethos_u/command_writer.hpp"
#include "backends/ethos_u85/blocks.hpp"
#include "backends/ethos_u85/commands.hpp"
#include "backends/ethos_u85/parts.hpp"
#include "base/error.hpp"
#include "npu/program/chain.hpp"

namespace tg::ethos_u::u85 {
namespace {

template <class Value, size_t N>
int number_of(const Code<Value> (&codes)[N], const Value& value, std::string_view what) {
  const auto* found = std::ranges::find(codes, value, &Code<Value>::value);
  require(found != std::end(codes), what);
  return found->number;
}

/// In a chain, the registers that take another meaning carry a brick's layout.
constexpr int64_t kChainedBits = kStorage.holding(kChained) | kFormat.holding(1);

class Encoder {
 public:
  explicit Encoder(const Npu& npu)
      : npu_(npu), size_(configuration_of(npu)), out_(kRegisters, kAddressBits) {}

  Bytes finish() { return out_.finish(identity_of(npu_)); }

  void write(const Instruction& instruction) {
    require_integer_core(instruction);
    const Kernel* kernel = instruction.kernel();
    if (!kernel || kernel->chain.empty()) return write_member(instruction);
    require(std::ssize(kernel->chain) <= kMostLinks, "a chain of this length");
    require(kernel->output.order == Order::Hwc, "a transposed or reversed chain");
    const std::vector<Instruction> members = members_of(instruction);
    for (size_t i = 0; i < members.size(); ++i) {
      forget_chained_registers();
      chaining_buffer_ =
          i + 1 < members.size() ? std::optional(static_cast<int64_t>(i)) : std::nullopt;
      write_member(members[i]);
    }
    forget_chained_registers();
  }

  void operator()(const Matrix& matrix) {
    using enum Matrix::Kind;
    if (matrix.kind == Load) {
      out_.write_encoding(kIfm, {}, 0);
      out_.set(kIfmDepthM1, matrix.output.shape.channels - 1);
    } else {
      write_map(kIfm, matrix.input);
      out_.set(kIfmDepthM1, matrix.input.shape.channels - 1);
    }
    matrix.resizes() ? write_resize(matrix) : out_.write_window(matrix);
    if (matrix.loads_accumulators) write_map(kIfm2, matrix.addend);
    write_streams(matrix);
    const bool gives_index = matrix.kind == ArgMaxX || matrix.kind == ArgMaxY;
    Scale scale = matrix.stage.scale;
    if (gives_index || matrix.resizes()) {
      require(scale.multiplier == 1, "a multiplier on this operation");
      require(!gives_index || matrix.stage.rounding == Rounding::Floor,
              "this rounding of an index");
      scale.shift += kResultLift;
    }
    write_scale(kOfmScale, scale, matrix.stage.rounding);
    const int64_t from = matrix.loads_accumulators     ? kFromSecondInput
                         : matrix.resumes_accumulators ? kFromKept
                                                       : kFromZero;
    write_kernel(matrix, matrix.channel_scales.empty(),
                 kAccumulatorInput.holding(from) | kKeepsOutput.holding(matrix.keeps_accumulators));
    if (matrix.kind == Conv || matrix.kind == Product)
      return out_.start(kConv, matrix.kind == Product);
    if (matrix.kind == Depthwise) return out_.start(kDepthwise);
    if (matrix.resizes())
      return out_.start(kResize, number_of(kResizeModes, matrix.kind, "this resize"));
    out_.start(kPool, number_of(kPoolModes, matrix.kind, "this pooling"));
  }

  void operator()(const Vector& vector) {
    using enum Vector::Kind;
    const Vector::Operand& first = vector.operands[0];
    const Vector::Operand& last = vector.operands.back();
    require(byte_width(first.map.type) == byte_width(last.map.type),
            "operands of different widths");
    require(vector.is_unary() || !first.constant || !last.constant, "two constant operands");
    write_scales(vector);
    for (size_t i = 0; i < vector.operands.size(); ++i)
      write_operand(kOperands[i], vector.operands[i], vector.output.shape);
    if (vector.is_unary()) out_.set(kIfm2Broadcast, 0);
    if (first.is_in_memory() && !last.member) out_.set(kIfmDepthM1, first.map.shape.channels - 1);
    out_.set(kIfmUpscale, 0);
    write_kernel(vector, true, 0);
    out_.start(kElementwise, number_of(kElementwiseModes, vector.kind, "this operation"));
  }

  void operator()(const Transfer& transfer) {
    using enum StridedRuns::Indexed;
    const StridedRuns& runs = transfer.runs;
    const int further_axes = runs.counts[1] > 1 ? 2 : runs.counts[0] > 1 ? 1 : 0;
    out_.write_ends(transfer, transfer.is_plain() ? transfer.from.size : runs.length,
                    kStrideMode.holding(further_axes) | kIndexed.holding(runs.indexed == Source),
                    kIndexed.holding(runs.indexed == Destination));
    out_.set(kDma0Size0, runs.counts[0]);
    if (further_axes > 0 || runs.indexed == Source)
      out_.set_address(kDma0SrcStride0, runs.from_strides[0]);
    if (further_axes > 0 || runs.indexed == Destination)
      out_.set_address(kDma0DstStride0, runs.to_strides[0]);
    if (further_axes == 2) {
      out_.set(kDma0Size1, runs.counts[1]);
      out_.set_address(kDma0SrcStride1, runs.from_strides[1]);
      out_.set_address(kDma0DstStride1, runs.to_strides[1]);
    }
    if (runs.indexed != Neither) {
      out_.set(kDma0IdxRegion, runs.indices.region, kRegionNumber.bits);
      out_.set(kDma0IdxMax, runs.most_index, 31);
      out_.set_address(kDma0Idx, runs.indices.offset);
      if (further_axes == 2) out_.set_address(kDma0IdxSkip1, runs.index_gap);
    }
    out_.start(kDmaStart);
  }

  void operator()(const Wait& wait) {
    const bool kernels = wait.queue == Queue::Kernels;
    require(wait.outstanding >= 0 && wait.outstanding <= (kernels ? 1 : 3), "a wait of this depth");
    out_.start(kernels ? kKernelWait : kDmaWait, wait.outstanding);
  }

  void operator()(const Barrier&) { out_.start(kKernelWait); }

 private:
  void write_member(const Instruction& member) { std::visit(*this, member.what); }

  /// Vela sets these before and after each member of a chain, whether or not they change.
  void forget_chained_registers() {
    for (const MapRegisters& map : {kIfm, kIfm2}) {
      for (const Register code : {map.region, map.precision, map.zero_point, map.width0,
                                  map.height0, map.height1, map.stride_x, map.stride_y,
                                  map.stride_c, map.base(0), map.base(1), map.base(2), map.base(3)})
        out_.forget(code);
    }
    out_.forget(kOfmPrecision);
  }

  void write_map(const MapRegisters& names, const FeatureMap& map, int64_t other_bits = 0) {
    out_.write_encoding(names, map, other_bits);
    out_.write_place(names, map);
  }

  void write_scale(Register code, Scale scale, Rounding rounding, int lift = 0) {
    require(scale.multiplier <= INT32_MAX && scale.shift >= lift && scale.shift - lift < 64,
            "this scale");
    const int mode = number_of(kRoundModes, rounding, "this rounding");
    require(code == kOfmScale || mode <= 1, "this rounding of an operand");
    out_.set(code,
             scale.multiplier | kShift.holding(scale.shift - lift) | kLift.holding(lift) |
                 kRoundMode.holding(mode),
             48);
  }

  void write_scales(const Vector& vector) {
    using enum Vector::Kind;
    const OutputStage& stage = vector.stage;
    const Vector::Kind kind = vector.kind;
    if (kind == LeakyRelu) {
      write_scale(kIfmScale, vector.operands[0].scale, stage.rounding);
      write_scale(kIfm2Scale, stage.scale, stage.rounding);
      return write_scale(kOfmScale, {}, stage.rounding);
    }
    for (size_t i = 0; i < vector.operands.size(); ++i) {
      const Scale scale = vector.operands[i].scale;
      require((kind != Mul && kind != Quotient) || scale == Scale{}, "a scale on this operand");
      write_scale(kOperands[i].scale, scale, vector.operand_rounding, vector.lift);
    }
    const bool is_unscaled =
        kind == ShiftRight || kind == ShiftLeft || kind == LogicalShiftRight || kind == Quotient;
    require(!is_unscaled || stage.scale == Scale{}, "a scale on this operation");
    require(kind != Mul || vector.operands[0].map.type != DType::I32 || stage.scale.multiplier == 1,
            "a multiplier on int32");
    write_scale(kOfmScale, stage.scale, stage.rounding);
  }

  void write_operand(const OperandRegisters& names, const Vector::Operand& operand,
                     const Extent& shape) {
    if (operand.member) {
      out_.write_encoding(names.map, operand.map, kChainedBits);
      out_.set(names.map.region, *operand.member);
      out_.set(names.broadcast, 0);
    } else if (operand.constant) {
      out_.write_encoding(names.map, operand.map, kStorage.holding(kNowhere));
      out_.set(kOpScalar, *operand.constant, 32);
      out_.set(names.broadcast, kScalar);
    } else {
      write_map(names.map, operand.map);
      out_.set(names.broadcast, broadcast_bits(operand.map.shape, shape));
    }
  }

  void write_resampling(const ResizeRegisters& names, const Resampling& axis, int64_t block) {
    const auto [numerator, denominator, offset] = axis;
    require(denominator < 16 * numerator && offset >= -numerator && offset < numerator,
            "this ratio of sizes");
    const int64_t for_block = (block - 1) * denominator;
    out_.set(names.numerator, numerator - 1, 11);
    out_.set(names.offset, offset, 12);
    out_.set(names.steps,
             kStepWhole.holding(denominator / numerator) |
                 kStepRemainder.holding(denominator % numerator) |
                 kBlockStepWhole.holding(for_block / numerator) |
                 kBlockStepRemainder.holding(for_block % numerator),
             47);
  }

  void write_resize(const Matrix& matrix) {
    for (const Register code :
         {kIfmUpscale, kIfmPadTop, kIfmPadLeft, kIfmPadBottom, kIfmPadRight, kIfm2ZeroPoint})
      out_.set(code, 0);
    out_.set(kKernelHeightM1, matrix.input.shape.height - 1);
    out_.set(kKernelWidthM1, matrix.input.shape.width - 1);
    write_resampling(kResizeAlongY, matrix.resampling_y, matrix.blocking.block.height);
    write_resampling(kResizeAlongX, matrix.resampling_x, matrix.blocking.block.width);
  }

  void write_streams(const Matrix& matrix) {
    const Blocking& blocking = matrix.blocking;
    if (matrix.multiplies())
      out_.set(kWeightFormat, kFastFormat.holding(blocking.has_fast_weights) |
                                  kSparseFormat.holding(blocking.skips_zeros));
    if (matrix.kind == Matrix::Kind::Product) {
      require(matrix.factor_is_transposed && matrix.factor.shape.height == 1,
              "this shape of a factor");
      write_map(kIfm2, matrix.factor);
    }
    if (!matrix.channel_scales.empty()) {
      require(matrix.channel_scales.size() == 1, "this number of scale streams");
      out_.set(kScaleRegion, matrix.channel_scales[0].region, kRegionNumber.bits);
      out_.set_address(kScaleBase, matrix.channel_scales[0].offset);
      out_.set(kScaleLength, matrix.channel_scales[0].size, 20);
    }
    if (!matrix.has_weights()) return;
    const int64_t streams = std::ssize(matrix.weights);
    require(streams == (blocking.has_fast_weights ? 1 : size_.weight_decoders),
            "this number of weight streams");
    out_.set(kWeightRegion, matrix.weights[0].region, kRegionNumber.bits);
    for (int64_t i = 0; i < size_.weight_decoders; ++i) {
      if (i < streams) {
        require(matrix.weights[i].region == matrix.weights[0].region,
                "streams in different regions");
        out_.set_address(kWeightStreams[i].base, matrix.weights[i].offset);
      }
      out_.set(kWeightStreams[i].length, i < streams ? matrix.weights[i].size : 0, 32);
    }
  }

  void write_activation(const OutputStage& stage, DType output, bool clips) {
    int64_t bits = kNoClipping.holding(!clips);
    if (stage.function != OutputStage::Function::None) {
      const ByteRange& table = stage.table;
      require(table.region == region::kLocal && table.size > 0 && table.offset % table.size == 0,
              "a table at this address");
      bits |= number_of(kLookups, Lookup{stage.function, stage.index_type, output},
                        "a table of these types") |
              kTableNumber.holding(table.offset / table.size);
    }
    out_.set(kActivation, bits);
    if (!clips) return;
    out_.set(kActivationMin, stage.min);
    out_.set(kActivationMax, stage.max);
  }

  void write_kernel(const Kernel& kernel, bool global_scale, int64_t accumulator_bits) {
    const OutputStage& stage = kernel.stage;
    const Blocking& blocking = kernel.blocking;
    FeatureMap output = kernel.output;
    const bool is_plain_and_wide = stage.clipping == OutputStage::Clipping::ByType &&
                                   stage.function == OutputStage::Function::None &&
                                   byte_width(output.type) >= 4;
    if (is_plain_and_wide) output.zero_point = 0;
    const int64_t bits = kGlobalScale.holding(global_scale) |
                         kOrder.holding(number_of(kOrders, output.order, "this order"));
    if (chaining_buffer_) {
      out_.write_encoding(kOfm, output, bits | kChainedBits);
      out_.set(kOfmRegion, *chaining_buffer_);
    } else if (kKeepsOutput.of(accumulator_bits)) {
      out_.write_encoding(kOfm, output, bits | kStorage.holding(kNowhere));
    } else {
      write_map(kOfm, output, bits);
    }
    out_.write_output_shape(output.shape);
    write_activation(stage, output.type,
                     !is_plain_and_wide && stage.clipping != OutputStage::Clipping::Never);
    out_.set(kOfmBlkHeightM1, blocking.block.height - 1, 7);
    out_.set(kOfmBlkWidthM1, blocking.block.width - 1, 7);
    out_.set(kOfmBlkDepthM1, blocking.block.channels - 1, 10);
    require(blocking.accumulator_bits == 32 || blocking.accumulator_bits == 48, "this accumulator");
    const MicroBlock* micro = find_micro_block(blocking.micro_block, size_);
    require(micro && micro->shape == blocking.micro_block, "this micro-block");
    const std::pair pixels(blocking.micro_block.height, blocking.micro_block.width);
    out_.set(kAccFormat,
             accumulator_bits | kAccumulatorWidth.holding(blocking.accumulator_bits == 48) |
                 kMicroBlock.holding(number_of(kMicroBlocks, pixels, "this micro-block")));
    out_.set(kBlockdep, kernel.overlap, 3);
  }

  const Npu& npu_;
  const Configuration& size_;
  CommandWriter out_;
  std::optional<int64_t>
      chaining_buffer_;  ///< Where the current member's output goes, if not to memory.
};

}  // namespace

Bytes encode(const Program& program, const Npu& npu) {
  Encoder encoder(npu);
  for (size_t index = 0; index < program.instructions.size(); ++index)
    in_context([&] { return program.describe(index); },
               [&] { encoder.write(program.instructions[index]); });
  return encoder.finish();
}

}  // namespace tg::ethos_u::u85
