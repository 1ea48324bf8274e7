#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "graph/ops/unary.hpp"
#include "npu/program/chain.hpp"

namespace tg {
namespace {

// Far above any real instruction, and low enough that address arithmetic cannot overflow and that
// no instruction keeps the simulator busy for long.
constexpr int64_t kMaxExtent = int64_t{1} << 16;
constexpr int64_t kMaxAddress = int64_t{1} << 40;
constexpr int64_t kMaxElements = int64_t{1} << 28;
constexpr int64_t kMaxOperations = int64_t{1} << 36;

std::string extent_text(const Extent& extent) {
  return fmt::format("{}x{}x{}", extent.height, extent.width, extent.channels);
}

void require_within(std::string_view what, int64_t value, int64_t least, int64_t most) {
  if (value < least || value > most) fault("{} is {}, outside {} to {}", what, value, least, most);
}

void check(const Scale& scale) {
  require_within("a multiplier", scale.multiplier, 0, UINT32_MAX);
  require_within("a shift", scale.shift, 0, 63);
}

void check_type(std::string_view what, DType type) {
  if (type != DType::I8 && type != DType::U8 && type != DType::I16 && type != DType::I32 &&
      type != DType::I64 && type != DType::F32 && !is_half(type)) {
    fault("{} is {}, which an NPU kernel does not take", what, dtype_name(type));
  }
}

void check_encoding(std::string_view what, const FeatureMap& map) {
  check_type(what, map.type);
  require_within("a zero point", map.zero_point, INT16_MIN, UINT16_MAX);
  if (is_float(map.type) && map.zero_point != 0) fault("{} is a float, but has a zero point", what);
}

/// Elements that are read may share bytes, as overlapping windows do, but the work must stay in
/// proportion to the memory.
void check(std::string_view what, const FeatureMap& map, int64_t most_sharing = 64) {
  check_encoding(what, map);
  for (const int64_t extent : {map.shape.height, map.shape.width, map.shape.channels}) {
    if (extent < 1 || extent > kMaxExtent) fault("{} is {}", what, extent_text(map.shape));
  }
  if (map.shape.elements() > kMaxElements) {
    fault("{} is {}, over the limit of {} elements", what, extent_text(map.shape), kMaxElements);
  }
  for (const int64_t extent : {map.left_width, map.left_top_height, map.right_top_height}) {
    require_within("a tile's extent", extent, 1, kMaxExtent);
  }
  for (const int64_t base : map.base) require_within("a tile's base", base, 0, kMaxAddress);
  for (const int64_t stride : {map.stride_y, map.stride_x, map.stride_brick}) {
    require_within("a stride", stride, -kMaxAddress, kMaxAddress);
  }
  int64_t room = 0;
  for (const ByteRange& range : map.tile_ranges()) room += range.size;
  if (map.shape.elements() * byte_width(map.type) / most_sharing > room) {
    fault("the strides of {} lay its elements over one another", what);
  }
}

void check(const KernelAxis& axis) {
  require_within("a kernel's extent", axis.taps, 1, kMaxExtent);
  require_within("a kernel's stride", axis.stride, 1, kMaxExtent);
  require_within("a kernel's dilation", axis.dilation, 1, kMaxExtent);
  require_within("the padding", axis.pad_before, 0, kMaxExtent);
  require_within("the padding", axis.pad_after, 0, kMaxExtent);
}

void check(const OutputStage& stage, DType output) {
  check(stage.scale);
  if (stage.function == OutputStage::Function::None) return;
  if (is_float(output) || is_float(stage.index_type)) fault("floats have no output function");
  const int index_bytes = byte_width(stage.index_type);
  if (stage.function != OutputStage::Function::Table) {
    if (output != DType::I16) fault("sigmoid and tanh are known for an int16 output only");
    if (stage.table.size != 0 && stage.table.size != table_bytes(output, output))
      fault("the table for its sigmoid or tanh has {} bytes", stage.table.size);
    return;
  }
  check_type("the table's index", stage.index_type);
  const bool known = byte_width(output) <= 4 &&
                     (index_bytes == 1 || (index_bytes == 2 && byte_width(output) >= 2));
  if (!known)
    fault("no table leads from {} to {}", dtype_name(stage.index_type), dtype_name(output));
  const int64_t size = table_bytes(stage.index_type, output);
  require_within("the table's size", stage.table.size, size, size);
}

void check(const Kernel& kernel) {
  check("the output", kernel.output, 1);
  check(kernel.stage, kernel.output.type);
  const Extent& block = kernel.blocking.block;
  for (const int64_t extent : {block.height, block.width, block.channels}) {
    require_within("a block's extent", extent, 1, kMaxExtent);
  }
  require_within("the channels of a pass", kernel.blocking.pass_channels, 0, kMaxExtent);
  require_within("the overlap", kernel.overlap, 0, kMaxExtent);
}

void check_product(const Matrix& matrix) {
  check("the factor", matrix.factor);
  const Extent& in = matrix.input.shape;
  Extent wanted{in.height, in.channels, matrix.output.shape.channels};
  if (matrix.factor_is_transposed) std::swap(wanted.width, wanted.channels);
  if (matrix.factor.shape.height == 1) wanted.height = 1;
  if (matrix.factor.shape != wanted)
    fault("its factor is {}, not {}", extent_text(matrix.factor.shape), extent_text(wanted));
  if (matrix.factor.type != matrix.input.type) fault("its input and its factor differ in type");
  if (matrix.y != KernelAxis{} || matrix.x != KernelAxis{} ||
      matrix.upscale != Matrix::Upscale::None)
    fault("it takes no window");
  if (is_float(matrix.factor.type)) return;
  const DType type = matrix.factor.type;
  require_within("its factor's zero point", matrix.factor.zero_point,
                 byte_width(type) == 1 ? lowest(type) : 0,
                 byte_width(type) == 1 ? highest(type) : 0);
}

void check_types(const Matrix& matrix) {
  const DType type = matrix.input.type;
  if ((is_float(type) || is_float(matrix.output.type)) && type != matrix.output.type)
    fault("it cannot make {} from {}", dtype_name(matrix.output.type), dtype_name(type));
  const bool takes_int32 = matrix.kind == Matrix::Kind::ChannelSum ||
                           matrix.kind == Matrix::Kind::Max || matrix.kind == Matrix::Kind::Min;
  if (type == DType::I64 || (type == DType::I32 && !takes_int32))
    fault("it takes no {}; pooling cannot copy it", dtype_name(type));
  if (is_float(type) && (matrix.kind > Matrix::Kind::Product || matrix.shares_accumulators()))
    fault("it takes no floats");
  if (matrix.stage.has_narrow_sums && (!matrix.multiplies() || byte_width(type) != 1))
    fault("only products of 8 bits have narrow sums");
  if (matrix.multiplies() && !is_float(type))
    require_within("its input's zero point", matrix.input.zero_point, lowest(type), highest(type));
  const int bits = matrix.weight_bits;
  const bool are_known =
      is_float(type) ? is_half(type) && bits == 16 : bits == 4 || bits == 8 || bits == 16;
  if (matrix.has_weights() && !are_known)
    fault("{} takes no weights of {} bits", dtype_name(type), bits);
}

void check_resize(const Matrix& matrix) {
  constexpr int64_t kMostNumerator = 2048;
  if (matrix.y != KernelAxis{} || matrix.x != KernelAxis{} ||
      matrix.upscale != Matrix::Upscale::None)
    fault("it takes no window");
  for (const Resampling& axis : {matrix.resampling_y, matrix.resampling_x}) {
    require_within("a numerator", axis.numerator, 1, kMostNumerator);
    require_within("a denominator", axis.denominator, 1, kMaxExtent);
    require_within("an offset", axis.offset, -kMaxExtent, kMaxExtent);
  }
}

void check_accumulators(const Matrix& matrix) {
  using enum Matrix::Kind;
  if (matrix.kind == Load && !matrix.loads_accumulators && !matrix.resumes_accumulators)
    fault("its accumulators start from nothing");
  if (!matrix.shares_accumulators()) return;
  if (matrix.kind == Average || matrix.kind == ArgMaxX || matrix.kind == ArgMaxY ||
      matrix.kind == Product || matrix.resizes() || matrix.stage.has_narrow_sums)
    fault("its accumulators cannot outlive it");
  // No memory holds such an output, so nothing else bounds it.
  constexpr int64_t kMostKept = 1 << 20;
  if (matrix.keeps_accumulators)
    require_within("the number of kept accumulators", matrix.output.shape.elements(), 1, kMostKept);
  if (!matrix.loads_accumulators) return;
  check("the addend", matrix.addend);
  if (matrix.resumes_accumulators || matrix.addend.shape != matrix.output.shape ||
      is_float(matrix.addend.type))
    fault("its accumulators can start from integers of the output's shape alone");
  if (matrix.addend.type == DType::I64 && matrix.addend.zero_point != 0)
    fault("an int64 addend cannot have a zero point");
}

void check(const Matrix& matrix) {
  if (matrix.is_indexed_transfer()) fault("a gather or scatter must be a transfer");
  check(matrix.y);
  check(matrix.x);
  if (matrix.kind != Matrix::Kind::Load) check("the input", matrix.input);
  check_accumulators(matrix);
  if (matrix.resizes()) check_resize(matrix);
  const Extent& in = matrix.input.shape;
  const Extent& out = matrix.output.shape;
  const bool sums_channels = matrix.kind == Matrix::Kind::ChannelSum;
  const bool mixes_channels = matrix.sums_channels();
  const bool channels_fit =
      sums_channels ? out.channels == 1 : mixes_channels || in.channels == out.channels;
  if (matrix.kind != Matrix::Kind::Load && (in != matrix.input_pixels() || !channels_fit)) {
    fault("an input of {} does not give an output of {}", extent_text(in), extent_text(out));
  }
  check_types(matrix);
  if (matrix.kind == Matrix::Kind::Product) check_product(matrix);
  const int64_t taps = matrix.y.taps * matrix.x.taps;
  if (sums_channels && (taps != 1 || in.pixels() != out.pixels())) fault("it takes no window");
  if (taps * (mixes_channels ? in.channels : 1) > kMaxOperations / out.elements()) {
    fault("it takes more than the limit of {} operations", kMaxOperations);
  }
  if (matrix.kind == Matrix::Kind::ArgMaxX
          ? matrix.y.taps > 1
          : matrix.kind == Matrix::Kind::ArgMaxY && matrix.x.taps > 1)
    fault("its window must lie along its axis");
  if ((matrix.kind == Matrix::Kind::ArgMaxX || matrix.kind == Matrix::Kind::ArgMaxY) &&
      (matrix.is_padded() || matrix.y.dilation * matrix.x.dilation > 1 ||
       matrix.upscale != Matrix::Upscale::None))
    fault("its window must be plain");
  // One stream of scales may serve all streams of weights, or a kernel that has none.
  const size_t scales = matrix.channel_scales.size();
  const bool takes_one =
      matrix.kind != Matrix::Kind::Product && !matrix.resizes() && !is_float(matrix.input.type);
  if (matrix.has_weights() == matrix.weights.empty() ||
      (scales != matrix.weights.size() && (scales != 1 || !takes_one))) {
    fault("it has {} weight streams and {} scale streams", matrix.weights.size(),
          matrix.channel_scales.size());
  }
}

/// Integers whose steps stand for real numbers.
void check_quantised(const FeatureMap& map, float step) {
  if (map.type == DType::I32) fault("it takes no int32");
  require_within("a zero point", map.zero_point, lowest(map.type), highest(map.type));
  if (!std::isfinite(step) || step <= 0) fault("its step is {}, but must be above 0", step);
}

void check_real(const Vector& vector) {
  using enum Vector::Kind;
  const FeatureMap& in = vector.operands[0].map;
  const FeatureMap& out = vector.output;
  require_within("the function", vector.function, 0, std::ssize(ops::kUnaryKinds) - 1);
  if (!std::isfinite(vector.alpha) || !std::isfinite(vector.beta))
    fault("its alpha and beta must be finite");
  if (vector.kind >= LeakyRelu && !vector.takes_reals()) fault("it takes no floats");
  if (vector.stage.function != OutputStage::Function::None) fault("it has no output function");
  if (std::ranges::any_of(vector.operands, [](auto& one) { return !one.is_in_memory(); }))
    fault("its operands must lie in memory");
  const int floats = is_float(in.type) + is_float(out.type);
  if ((vector.kind == Convert && floats == 1) || (vector.kind == Softmax && floats == 0)) {
    if (!is_float(in.type)) check_quantised(in, vector.step);
    if (!is_float(out.type)) check_quantised(out, vector.step);
    return;
  }
  for (const Vector::Operand& operand : vector.operands) {
    if (floats < 2 || (vector.kind != Convert && operand.map.type != out.type))
      fault("it cannot make {} from {}", dtype_name(out.type), dtype_name(operand.map.type));
  }
  for (const auto axis : {&Extent::height, &Extent::width, &Extent::channels}) {
    if (std::max(in.shape.*axis, vector.operands.back().map.shape.*axis) != out.shape.*axis)
      fault("no operand spans one of its output's axes");
  }
  const Extent row{1, 1, out.shape.channels};
  if (vector.kind == LayerNorm && (in.shape != out.shape || vector.operands[1].map.shape != row ||
                                   vector.operands[2].map.shape != row))
    fault("its input must have the output's shape, and its scale and shift be one such pixel");
}

void check(const Vector& vector) {
  const int64_t count = vector.operand_count();
  require_within("the number of operands", std::ssize(vector.operands), count, count);
  if (vector.is_real() ||
      std::ranges::any_of(vector.operands, [](auto& one) { return is_float(one.map.type); }))
    check_real(vector);
  require_within("the lift", vector.lift, 0, 30);
  const Extent& out = vector.output.shape;
  for (const Vector::Operand& operand : vector.operands) {
    check(operand.scale);
    if (operand.map.type == DType::I32 &&
        (operand.map.zero_point || vector.lift || operand.scale != Scale{})) {
      fault("an int32 operand can have neither a zero point nor a scale");
    }
    check_encoding("an operand", operand.map);
    const Extent& in = operand.map.shape;
    if (operand.map.type == DType::I64) fault("an operand cannot be int64");
    if (operand.member) continue;
    // The complement of a constant is how a buffer is filled.
    if (vector.is_unary() && vector.kind != Vector::Kind::Not && (operand.constant || in != out))
      fault("its operand is broadcast");
    if (operand.constant) continue;
    check("an operand", operand.map);
    if ((in.height != 1 && in.height != out.height) || (in.width != 1 && in.width != out.width) ||
        (in.channels != 1 && in.channels != out.channels)) {
      fault("an operand of {} does not broadcast to {}", extent_text(in), extent_text(out));
    }
  }
}

void check(const Transfer& transfer) {
  if (transfer.is_plain()) {
    if (transfer.from.size != transfer.to.size) fault("its two ends differ in size");
    return;
  }
  constexpr int64_t kMostRuns = 1 << 22;
  constexpr int64_t kMostStride = INT32_MAX;
  const StridedRuns& runs = transfer.runs;
  for (const int64_t count : runs.counts) require_within("a count of runs", count, 1, kMaxExtent);
  const int64_t count = runs.counts[0] * runs.counts[1];
  require_within("the number of its runs", count, 1, kMostRuns);
  require_within("the length of a run", runs.length, 1, 4 * kMaxElements / count);
  for (const int64_t stride : {runs.from_strides[0], runs.from_strides[1], runs.to_strides[0],
                               runs.to_strides[1], runs.index_gap})
    require_within("a stride", stride, 0, kMostStride);
  require_within("the largest index", runs.most_index, 0, INT32_MAX);
  Transfer fitted = transfer;
  fitted.fit_ranges();
  if (fitted != transfer) fault("its ranges are not those that its runs touch");
  // That keeps the work in proportion to the memory. A scatter's is so through its indices.
  if (runs.indexed != StridedRuns::Indexed::Destination && count * runs.length > transfer.to.size)
    fault("its strides lay the runs that it writes over one another");
}

/// `earlier` are the members of its chain that come before it.
void check_member(const Instruction& member, std::span<const Instruction> earlier) {
  check(*member.kernel());
  if (const auto* matrix = member.as<Matrix>()) return check(*matrix);
  const Vector& vector = *member.as<Vector>();
  check(vector);
  for (const Vector::Operand& operand : vector.operands) {
    if (!operand.member) continue;
    require_within("a member's number", *operand.member, 0, std::ssize(earlier) - 1);
    if (operand.constant ||
        byte_width(operand.map.type) != byte_width(earlier[*operand.member].kernel()->output.type))
      fault("an operand is not as wide as the result that it names");
  }
}

void check_kernel(const Instruction& kernel) {
  constexpr int64_t kMostLinks = 8;
  for (const FeatureMap* map : input_maps(kernel)) {
    if (map->order != Order::Hwc) fault("only its output can be transposed or reversed");
  }
  const std::vector<Link>& chain = kernel.kernel()->chain;
  if (chain.empty()) return check_member(kernel, {});
  require_within("the length of its chain", std::ssize(chain), 1, kMostLinks);
  if (!writes_output(kernel)) fault("it gives its chain nothing");
  check("the output", kernel.kernel()->output, 1);
  const std::vector<Instruction> members = members_of(kernel);
  for (size_t i = 0; i < members.size(); ++i) {
    const auto* vector = members[i].as<Vector>();
    if (is_float(members[i].kernel()->output.type) || (vector && vector->is_real()))
      fault("only integers can be chained");
    check_member(members[i], std::span(members).first(i));
  }
}

void check_inside(std::string_view verb, const ByteRange& range, const RegionSizes& sizes) {
  require_within("a region's number", range.region, 0, region::kLocal);
  require_within("a size", range.size, 0, INT64_MAX / 2);
  if (range.size > 0 && (range.offset < 0 || range.offset > sizes[range.region] - range.size)) {
    fault("it {} {} bytes at {}+{}, but that region has {}", verb, range.size,
          region_name(range.region), range.offset, sizes[range.region]);
  }
}

void check(const Instruction& instruction, const RegionSizes& sizes) {
  require_within("the core", instruction.core, 0, kMaxCores - 1);
  if (instruction.kernel()) check_kernel(instruction);
  if (const auto* transfer = instruction.as<Transfer>()) check(*transfer);
  if (const auto* wait = instruction.as<Wait>())
    require_within("the count", wait->outstanding, 0, kMaxExtent);
  for (const ByteRange& range : read_ranges(instruction)) check_inside("reads", range, sizes);
  for (const ByteRange& range : write_ranges(instruction)) {
    check_inside("writes", range, sizes);
    if (range.region == region::kConstants) fault("it writes to the constants");
  }
}

}  // namespace

void require_basic(const Instruction& instruction) {
  const auto require = [](bool holds, std::string_view what) {
    if (!holds) fault("this NPU has no encoding for {}", what);
  };
  if (const auto* transfer = instruction.as<Transfer>())
    require(transfer->is_plain(), "strided transfers");
  const Kernel* kernel = instruction.kernel();
  if (!kernel) return;
  const OutputStage& stage = kernel->stage;
  const DType type = kernel->output.type;
  require(kernel->chain.empty(), "chains");
  require(kernel->output.order == Order::Hwc, "a transposed or reversed output");
  require(type != DType::I64, "int64");
  require(stage.clipping == OutputStage::Clipping::ByType && stage.rounding != Rounding::HalfAway,
          "this clipping or rounding");
  if (stage.function == OutputStage::Function::Table &&
      (stage.index_type == DType::I16) != (type == DType::I16))
    fault("no table leads from {} to {}", dtype_name(stage.index_type), dtype_name(type));
  const auto* matrix = instruction.as<Matrix>();
  require(matrix ? matrix->kind <= Matrix::Kind::Product
                 : instruction.as<Vector>()->kind <= Vector::Kind::LayerNorm,
          mnemonic(instruction));
  if (!matrix) return;
  require(!matrix->shares_accumulators(), "lasting accumulators");
  require(matrix->channel_scales.size() == matrix->weights.size(), "this number of scale streams");
  if (matrix->input.type == DType::I32 && matrix->kind != Matrix::Kind::ChannelSum)
    fault("only a sum over channels takes int32; pooling cannot copy it");
}

void verify(const Program& program, const RegionSizes& sizes) {
  const Matrix* keeper = nullptr;  // The kernel before, if it has kept its accumulators.
  for (size_t index = 0; index < program.instructions.size(); ++index) {
    const Instruction& instruction = program.instructions[index];
    const auto* matrix = instruction.as<Matrix>();
    in_context([&] { return program.describe(index); },
               [&] {
                 check(instruction, sizes);
                 if (matrix && matrix->resumes_accumulators &&
                     (!keeper || keeper->output.shape != matrix->output.shape))
                   fault("the kernel before it has kept no accumulators of its shape");
               });
    if (instruction.kernel()) keeper = matrix && matrix->keeps_accumulators ? matrix : nullptr;
  }
}

}  // namespace tg
