// These points agree with Vela's streams and the reference kernels, but no public source states
// them.
//
// - Addition and subtraction scale each input, and then the result. The `dbl_rnd` field shifts
//   both inputs left before that. Multiplication scales only the result, and an int32 one only by
//   its shift.
// - A resize follows TOSA's integer definition. Its result, and the index of an arg-max, lie 16
//   bits to the left.
// - A comparison gives -1 where it holds. A result that is not clipped keeps its low bits.
// - A table comes after the zero point and the clamp, and a signed 8-bit one starts at -128.
// - The int16 sigmoid and tanh read a table. Only TFLite's own table is accepted for them.
// - A gather's indices are int32, and count the source's first stride. An index beyond the stated
//   largest is a fault.
// - A wait between the members of a chain holds back the whole chain.
// - A pool with a scale for each channel is known only from streams that Vela makes of TOSA.
#include <algorithm>
#include <utility>

#include "backends/ethos_u/register_file.hpp"
#include "backends/ethos_u85/blocks.hpp"
#include "backends/ethos_u85/commands.hpp"
#include "backends/ethos_u85/parts.hpp"
#include "base/error.hpp"
#include "npu/program/chain.hpp"

namespace tg::ethos_u::u85 {
namespace {

template <class Value, size_t N>
Value value_of(const Code<Value> (&codes)[N], int64_t number, std::string_view what) {
  const auto* found = std::ranges::find(codes, number, &Code<Value>::number);
  if (found == std::end(codes)) fault("{} {} is not known", what, number);
  return found->value;
}

bool is_unit(Scale scale) {
  return scale.shift < 62 && scale.multiplier == int64_t{1} << scale.shift;
}

/// Turns the registers' state into the instruction that an operation starts.
class Decoder {
 public:
  Decoder(const RegisterFile& registers, const Npu& npu)
      : r_(registers), size_(configuration_of(npu)) {}

  /// Nothing while a chain goes on. A wait within a chain thus comes before all of it.
  std::optional<Instruction> start(uint16_t code, int parameter) {
    if (chain_ && code != kElementwise) fault("a chain must go on with an elementwise operation");
    if (code == kDmaStart) return Instruction{transfer()};
    Instruction next = kernel(code, parameter);
    if (chain_) {
      if (next.kernel()->output.shape != chain_->kernel()->output.shape)
        fault("the effect of a chain whose members differ in shape is not known");
      if (std::ssize(chain_->kernel()->chain) == kMostLinks)
        fault("a chain has at most {} operations", kMostLinks + 1);
      append_link(*chain_->kernel(), *next.as<Vector>());
    } else {
      chain_ = std::move(next);
    }
    if (kStorage.of(r_[kOfmPrecision]) != kChained) {
      member_in_ = {};
      return std::exchange(chain_, std::nullopt);
    }
    member_in_[r_.region_number(kOfmRegion)] = static_cast<int>(chain_->kernel()->chain.size());
    return std::nullopt;
  }

  bool is_within_chain() const { return chain_.has_value(); }

 private:
  Instruction kernel(uint16_t code, int parameter) const {
    switch (code) {
      case kConv:
        if (parameter > 1) fault("convolution mode {} is not known", parameter);
        return {parameter == 1 ? product() : convolution(Matrix::Kind::Conv)};
      case kDepthwise:
        return {convolution(Matrix::Kind::Depthwise)};
      case kPool:
        return {pool(value_of(kPoolModes, parameter, "pooling mode"))};
      case kResize:
        return {resize(value_of(kResizeModes, parameter, "resize mode"))};
      case kElementwise:
        return {elementwise(value_of(kElementwiseModes, parameter, "elementwise mode"))};
      case kBranch:
        fault("the stream branches, and only straight ones are simulated");
      default:
        fault("command {:#06x} is not known", code);
    }
  }

  Scale scale(Register code) const {
    return {r_[code] & INT32_MAX, static_cast<int>(kShift.of(r_[code]))};
  }
  Rounding rounding(Register code) const {
    return value_of(kRoundModes, kRoundMode.of(r_[code]), "rounding mode");
  }
  bool has_global_scale() const { return kGlobalScale.of(r_[kOfmPrecision]); }

  FeatureMap map_in_memory(const MapRegisters& names, const Extent& shape) const {
    if (kStorage.of(r_[names.precision]) != kInTiles)
      fault("the storage in {} is not known for this operation", r_.name(names.precision));
    return r_.placed(r_.encoding(names, 8), names, shape);
  }

  OutputStage output_stage(DType output) const {
    using enum OutputStage::Clipping;
    OutputStage stage;
    stage.rounding = rounding(kOfmScale);
    if (kLift.of(r_[kOfmScale]) != 0) fault("the effect of dbl_rnd in OFM_SCALE is not known");
    if (has_global_scale()) stage.scale = scale(kOfmScale);
    stage.index_type = output;
    if (const int64_t function = kFunction.of(r_[kActivation])) {
      const Lookup lookup = value_of(kLookups, function, "activation function");
      if (lookup.output != output)
        fault("its table gives {}, not {}", dtype_name(lookup.output), dtype_name(output));
      stage.function = lookup.function;
      stage.index_type = lookup.index;
      const int64_t bytes = table_bytes(lookup.index, output);
      stage.table = {region::kLocal, kTableNumber.of(r_[kActivation]) * bytes, bytes};
    }
    const bool is_wide = byte_width(stage.index_type) >= 4;
    if (kNoClipping.of(r_[kActivation])) {
      stage.clipping = is_wide && r_[kOfmZeroPoint] == 0 ? ByType : Never;
    } else {
      stage.clipping = is_wide ? Always : ByType;
      stage.min = r_.number(kActivationMin, stage.index_type);
      stage.max = r_.number(kActivationMax, stage.index_type);
    }
    return stage;
  }

  void read_kernel(Kernel& kernel) const {
    if (kStorage.of(r_[kOfmPrecision]) >= kChained) {
      kernel.output = r_.encoding(kOfm, 8);
      kernel.output.region = region::kLocal;
      kernel.output.shape = r_.output_shape();
      kernel.output = without_gaps(kernel.output);
    } else {
      kernel.output = map_in_memory(kOfm, r_.output_shape());
    }
    kernel.output.order = value_of(kOrders, kOrder.of(r_[kOfmPrecision]), "output order");
    if (kernel.output.order != Order::Hwc && (chain_ || kStorage.of(r_[kOfmPrecision]) == kChained))
      fault("a chain cannot be transposed or reversed");
    kernel.stage = output_stage(kernel.output.type);
    kernel.overlap = static_cast<int>(r_[kBlockdep]);
    Blocking& blocking = kernel.blocking;
    blocking.block = r_.block();
    const int64_t format = r_[kAccFormat];
    if (kAccumulatorWidth.of(format) > 1)
      fault("accumulator format {} is not known", kAccumulatorWidth.of(format));
    blocking.accumulator_bits = kAccumulatorWidth.of(format) == 0 ? 32 : 48;
    const auto [height, width] = value_of(kMicroBlocks, kMicroBlock.of(format), "micro-block");
    const MicroBlock* micro = find_micro_block({height, width}, size_);
    if (!micro) fault("this NPU has no micro-block of {}x{}", height, width);
    blocking.micro_block = micro->shape;
  }

  Matrix accumulating(Matrix::Kind kind) const {
    Matrix matrix;
    matrix.kind = kind;
    read_kernel(matrix);
    const int64_t from = kAccumulatorInput.of(r_[kAccFormat]);
    if (from > kFromSecondInput) fault("accumulator input {} is not known", from);
    matrix.resumes_accumulators = from == kFromKept;
    matrix.loads_accumulators = from == kFromSecondInput;
    matrix.keeps_accumulators = kKeepsOutput.of(r_[kAccFormat]);
    if (matrix.keeps_accumulators != (kStorage.of(r_[kOfmPrecision]) == kNowhere))
      fault("ACC_FORMAT and OFM_PRECISION disagree on whether it has an output");
    if (matrix.loads_accumulators) matrix.addend = map_in_memory(kIfm2, matrix.output.shape);
    if (!has_global_scale())
      matrix.channel_scales = {
          {r_.region_number(kScaleRegion), r_.address(kScaleBase), r_[kScaleLength] & 0xFFFFF}};
    if (kind == Matrix::Kind::Load || matrix.resizes()) return matrix;
    r_.read_window(matrix);
    matrix.input = map_in_memory(kIfm, matrix.input.shape);
    if (matrix.has_weights()) {
      matrix.blocking.has_fast_weights = kFastFormat.of(r_[kWeightFormat]);
      matrix.blocking.skips_zeros = kSparseFormat.of(r_[kWeightFormat]);
    }
    if (matrix.sums_channels())
      matrix.blocking.pass_channels = input_channels_per_pass(matrix, size_);
    return matrix;
  }

  Matrix convolution(Matrix::Kind kind) const {
    if (has_global_scale()) fault("a convolution with one global scale is not known");
    Matrix matrix = accumulating(kind);
    for (const StreamRegisters& stream :
         std::span(kWeightStreams)
             .first(matrix.blocking.has_fast_weights ? 1 : size_.weight_decoders)) {
      matrix.weights.push_back({r_.region_number(kWeightRegion), r_.address(stream.base),
                                r_[stream.length] & UINT32_MAX});
    }
    return matrix;
  }

  /// The second input has an output channel in each column.
  Matrix product() const {
    Matrix matrix = accumulating(Matrix::Kind::Product);
    matrix.factor_is_transposed = true;
    matrix.factor =
        map_in_memory(kIfm2, {1, matrix.output.shape.channels, matrix.input.shape.channels});
    return matrix;
  }

  /// Takes the lift of its result out of a kernel's shift.
  static void lower_result(OutputStage& stage) {
    if (stage.scale.multiplier != 1 || stage.scale.shift < kResultLift)
      fault("its scale is known only as a shift of at least {}", kResultLift);
    stage.scale.shift -= kResultLift;
  }

  Matrix pool(Matrix::Kind kind) const {
    Matrix matrix = accumulating(kind);
    if (kind != Matrix::Kind::ArgMaxX && kind != Matrix::Kind::ArgMaxY) return matrix;
    // Below the index lies the value, which any other rounding would let through.
    if (matrix.stage.rounding != Rounding::Floor)
      fault("an arg-max is known only if it rounds down");
    lower_result(matrix.stage);
    return matrix;
  }

  Resampling resampling(const ResizeRegisters& names, int64_t block) const {
    constexpr int kSpareOffsetBits = 64 - 12;
    const int64_t steps = r_[names.steps];
    const int64_t numerator = r_[names.numerator] + 1;
    const Resampling axis{numerator, kStepWhole.of(steps) * numerator + kStepRemainder.of(steps),
                          r_[names.offset] << kSpareOffsetBits >> kSpareOffsetBits};
    if (kBlockStepWhole.of(steps) * numerator + kBlockStepRemainder.of(steps) !=
        (block - 1) * axis.denominator)
      fault("the step for a block in {} is not that of its outputs", r_.name(names.steps));
    return axis;
  }

  Matrix resize(Matrix::Kind kind) const {
    Matrix matrix = accumulating(kind);
    if (r_[kIfmUpscale] != 0 || r_[kIfm2ZeroPoint] != 0)
      fault("a resize needs IFM_UPSCALE and IFM2_ZERO_POINT to be 0");
    matrix.input =
        map_in_memory(kIfm, {r_[kKernelHeightM1] + 1, r_[kKernelWidthM1] + 1, r_[kIfmDepthM1] + 1});
    matrix.resampling_y = resampling(kResizeAlongY, matrix.blocking.block.height);
    matrix.resampling_x = resampling(kResizeAlongX, matrix.blocking.block.width);
    lower_result(matrix.stage);
    return matrix;
  }

  Vector::Operand operand(const OperandRegisters& names, const Extent& shape) const {
    Vector::Operand result{r_.encoding(names.map, 4)};
    const int64_t storage = kStorage.of(r_[names.map.precision]);
    const int64_t broadcast = r_[names.broadcast];
    if (broadcast > kScalar || (broadcast == kScalar) != (storage == kNowhere) ||
        (storage == kChained && broadcast != 0))
      fault("{} does not fit the storage of its operand", r_.name(names.broadcast));
    if (storage == kNowhere) {
      result.constant = static_cast<int32_t>(r_[kOpScalar]);
    } else if (storage == kChained) {
      result.member = member_in_[r_.region_number(names.map.region)];
      if (!result.member) fault("it reads a chaining buffer that its chain has not written");
    } else {
      result.map = map_in_memory(names.map, r_.broadcast_shape(names.broadcast, shape));
    }
    if (!is_unit(scale(names.scale))) result.scale = scale(names.scale);
    return result;
  }

  void read_operand_rounding(Vector& vector) const {
    if (std::ranges::all_of(vector.operands, [](const auto& one) { return one.scale == Scale{}; }))
      return;
    const int64_t first = r_[kIfmScale];
    const int64_t second = vector.is_unary() ? first : r_[kIfm2Scale];
    if (kLift.of(first) != kLift.of(second) || kRoundMode.of(first) != kRoundMode.of(second))
      fault("operands that round in different ways are not simulated");
    vector.operand_rounding = rounding(kIfmScale);
    vector.lift = static_cast<int>(kLift.of(first));
    for (Vector::Operand& one : vector.operands) one.scale.shift += vector.lift;
  }

  Vector elementwise(Vector::Kind kind) const {
    using enum Vector::Kind;
    if (!has_global_scale() || kStorage.of(r_[kOfmPrecision]) == kNowhere || r_[kIfmUpscale] != 0)
      fault("an elementwise operation is known only with one scale, an output and no upscaling");
    Vector vector;
    vector.kind = kind;
    read_kernel(vector);
    for (const OperandRegisters& names : std::span(kOperands).first(vector.operand_count()))
      vector.operands.push_back(operand(names, vector.output.shape));
    if (kind == LeakyRelu) {
      if (!is_unit(vector.stage.scale) || kLift.of(r_[kIfmScale]) != 0)
        fault("a leaky ReLU is known only with the scales of its input");
      vector.stage.scale = scale(kIfm2Scale);
      vector.stage.rounding = rounding(kIfmScale);
    } else if (kind == Mul || kind == Quotient) {
      for (Vector::Operand& one : vector.operands) one.scale = {};
    } else {
      read_operand_rounding(vector);
    }
    if (kind == Mul && vector.operands[0].map.type == DType::I32) vector.stage.scale.multiplier = 1;
    if (kind == ShiftRight || kind == ShiftLeft || kind == LogicalShiftRight || kind == Quotient)
      vector.stage.scale = {};
    return vector;
  }

  Transfer transfer() const {
    using enum StridedRuns::Indexed;
    Transfer transfer{r_.transfer_end(kDma0SrcRegion, kDma0Src),
                      r_.transfer_end(kDma0DstRegion, kDma0Dst)};
    const int64_t further_axes = kStrideMode.of(r_[kDma0SrcRegion]);
    const bool gathers = kIndexed.of(r_[kDma0SrcRegion]);
    const bool scatters = kIndexed.of(r_[kDma0DstRegion]);
    if (further_axes > 2 || (gathers && scatters)) fault("the mode of its transfer is not known");
    if (further_axes == 0 && !gathers && !scatters) return transfer;
    StridedRuns& runs = transfer.runs;
    runs.length = transfer.from.size;
    if (further_axes > 0) runs.counts[0] = r_[kDma0Size0];
    if (further_axes > 0 || gathers) runs.from_strides[0] = r_.stride(kDma0SrcStride0);
    if (further_axes > 0 || scatters) runs.to_strides[0] = r_.stride(kDma0DstStride0);
    if (further_axes == 2) {
      runs.counts[1] = r_[kDma0Size1];
      runs.from_strides[1] = r_.stride(kDma0SrcStride1);
      runs.to_strides[1] = r_.stride(kDma0DstStride1);
    }
    if (gathers || scatters) {
      runs.indexed = gathers ? Source : Destination;
      runs.indices = {r_.region_number(kDma0IdxRegion), r_.address(kDma0Idx)};
      runs.most_index = r_[kDma0IdxMax] & INT32_MAX;
      if (further_axes == 2) runs.index_gap = r_.stride(kDma0IdxSkip1);
    }
    for (const int64_t stride : {runs.from_strides[0], runs.to_strides[0]}) {
      if (stride < 0 || stride > INT32_MAX) fault("a stride of its transfer is {}", stride);
    }
    transfer.fit_ranges();
    return transfer;
  }

  const RegisterFile& r_;
  const Configuration& size_;
  std::optional<Instruction> chain_;               ///< It has begun, and not ended yet.
  std::array<std::optional<int>, 8> member_in_{};  ///< By chaining buffer.
};

}  // namespace

Program decode(ByteSpan payload, const LayerTable& layers, const Npu& npu) {
  RegisterFile registers(kRegisters, kAddressBits);
  Decoder decoder(registers, npu);
  Program program = registers.decode(
      payload, layers, npu, identity_of(npu),
      [&](uint16_t code, int parameter) { return decoder.start(code, parameter); });
  if (decoder.is_within_chain()) fault("the command stream ends within a chain");
  return program;
}

}  // namespace tg::ethos_u::u85
