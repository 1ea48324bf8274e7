#include "npu/program/program.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"

namespace tg {

bool OutputStage::clamps(DType type) const {
  if (is_float(type))
    return real_min != OutputStage().real_min || real_max != OutputStage().real_max;
  return min > lowest(type) || max < highest(type);
}

int64_t Resampling::input_before(int64_t output) const {
  const int64_t position = output * denominator + offset;
  return position >= 0 ? position / numerator : -ceil_div(-position, numerator);
}

void Transfer::fit_ranges() {
  const auto reach = [&](const std::array<int64_t, 2>& strides, StridedRuns::Indexed side) {
    const int64_t last = runs.indexed == side ? runs.most_index : runs.counts[0] - 1;
    return last * strides[0] + (runs.counts[1] - 1) * strides[1] + runs.length;
  };
  from.size = reach(runs.from_strides, StridedRuns::Indexed::Source);
  to.size = reach(runs.to_strides, StridedRuns::Indexed::Destination);
  runs.indices.size = runs.indexed == StridedRuns::Indexed::Neither
                          ? 0
                          : runs.counts[1] * (4 * runs.counts[0] + runs.index_gap) - runs.index_gap;
}

Extent Matrix::input_pixels() const {
  if (resizes()) return input.shape;
  const int64_t times = upscale == Upscale::None ? 1 : 2;
  const auto stored = [&](int64_t read) { return read > 0 ? ceil_div(read, times) : 0; };
  return {stored(y.inputs(output.shape.height)), stored(x.inputs(output.shape.width)),
          input.shape.channels};
}

const Kernel* Instruction::kernel() const {
  if (const auto* matrix = as<Matrix>()) return matrix;
  return as<Vector>();
}

Kernel* Instruction::kernel() { return const_cast<Kernel*>(std::as_const(*this).kernel()); }

std::string Program::describe(size_t index) const {
  const Instruction& instruction = instructions[index];
  const std::string layer = instruction.layer == Instruction::kNoLayer
                                ? ""
                                : ", layer " + quote(layers[instruction.layer]);
  return fmt::format("instruction {} ({}{})", index, mnemonic(instruction), layer);
}

std::string_view mnemonic(const Instruction& instruction) {
  static constexpr std::string_view kMatrix[] = {
      "conv",        "depthwise",       "max_pool",       "sum_pool",  "average_pool",
      "channel_sum", "product",         "min_pool",       "arg_max_x", "arg_max_y",
      "load",        "resize_bilinear", "resize_nearest", "gather",    "scatter"};
  static constexpr std::string_view kVector[] = {"mul",
                                                 "add",
                                                 "sub",
                                                 "min",
                                                 "max",
                                                 "leaky_relu",
                                                 "abs",
                                                 "leading_zeros",
                                                 "shift_right",
                                                 "shift_left",
                                                 "div",
                                                 "pow",
                                                 "squared_difference",
                                                 "prelu",
                                                 "real_function",
                                                 "convert",
                                                 "softmax",
                                                 "layer_norm",
                                                 "logical_shift_right",
                                                 "quotient",
                                                 "equal",
                                                 "not_equal",
                                                 "greater_equal",
                                                 "greater",
                                                 "and",
                                                 "or",
                                                 "xor",
                                                 "not",
                                                 "and_not"};
  if (const auto* matrix = instruction.as<Matrix>()) return kMatrix[static_cast<int>(matrix->kind)];
  if (const auto* vector = instruction.as<Vector>()) return kVector[static_cast<int>(vector->kind)];
  if (instruction.as<Transfer>()) return "transfer";
  return instruction.as<Wait>() ? "wait" : "barrier";
}

bool is_channelwise(const Instruction& kernel) {
  const auto* matrix = kernel.as<Matrix>();
  return matrix ? !matrix->sums_channels() : !kernel.as<Vector>()->mixes_channels();
}

bool is_factor(const Instruction& kernel, const FeatureMap& map) {
  return kernel.as<Matrix>() && &map == &kernel.as<Matrix>()->factor;
}

const Matrix* window_over(const Instruction& kernel, const FeatureMap& map) {
  const auto* matrix = kernel.as<Matrix>();
  return matrix && &map == &matrix->input ? matrix : nullptr;
}

bool writes_output(const Instruction& instruction) {
  const auto* matrix = instruction.as<Matrix>();
  return matrix ? !matrix->keeps_accumulators : instruction.as<Vector>() != nullptr;
}

std::vector<ByteRange> tables_of(const Kernel& kernel) {
  std::vector<ByteRange> tables;
  const auto add = [&](const OutputStage& stage) {
    if (stage.function != OutputStage::Function::None && stage.table.size > 0)
      tables.push_back(stage.table);
  };
  add(kernel.stage);
  for (const Link& link : kernel.chain) add(link.stage);
  return tables;
}

std::optional<FeatureMap> input_of_box(const Instruction& kernel, const FeatureMap& input,
                                       const Extent& origin, const Extent& size) {
  Extent first = origin;
  Extent count = size;
  if (is_factor(kernel, input)) {
    if (input.shape.height == 1) first.height = 0, count.height = 1;
    if (kernel.as<Matrix>()->factor_is_transposed) {
      return input.crop({first.height, origin.channels, 0},
                        {count.height, size.channels, input.shape.channels});
    }
    return input.crop({first.height, 0, origin.channels},
                      {count.height, input.shape.width, size.channels});
  }
  const Matrix* matrix = window_over(kernel, input);
  if (!is_channelwise(kernel) && (matrix || kernel.as<Vector>())) {
    first.channels = 0;
    count.channels = input.shape.channels;
  }
  if (!matrix) {
    for (const auto axis : {&Extent::height, &Extent::width, &Extent::channels}) {
      if (input.shape.*axis > 1) continue;
      first.*axis = 0;
      count.*axis = 1;
    }
    return input.crop(first, count);
  }
  if (matrix->resizes()) {
    for (const auto& [axis, along] : {std::pair(&Extent::height, matrix->resampling_y),
                                      std::pair(&Extent::width, matrix->resampling_x)}) {
      const int64_t most = input.shape.*axis - 1;
      const int64_t last = along.input_before(origin.*axis + size.*axis - 1) + 1;
      first.*axis = std::clamp<int64_t>(along.input_before(origin.*axis), 0, most);
      count.*axis = std::clamp<int64_t>(last, 0, most) + 1 - first.*axis;
    }
    return input.crop(first, count);
  }
  const int64_t factor = matrix->upscale == Matrix::Upscale::None ? 1 : 2;
  for (const auto& [axis, window] :
       {std::pair(&Extent::height, matrix->y), std::pair(&Extent::width, matrix->x)}) {
    const int64_t start = origin.*axis * window.stride - window.pad_before;
    const int64_t end = start + (size.*axis - 1) * window.stride + window.reach();
    if (end <= 0) return std::nullopt;
    first.*axis = std::max<int64_t>(start, 0) / factor;
    count.*axis = std::min(ceil_div(end, factor), input.shape.*axis) - first.*axis;
    if (count.*axis <= 0) return std::nullopt;
  }
  return input.crop(first, count);
}

std::vector<const FeatureMap*> input_maps(const Instruction& instruction) {
  std::vector<const FeatureMap*> maps;
  const auto add_operands = [&](const Elementwise& operation) {
    for (const Elementwise::Operand& operand : operation.operands) {
      if (operand.is_in_memory()) maps.push_back(&operand.map);
    }
  };
  if (const auto* matrix = instruction.as<Matrix>()) {
    if (matrix->kind != Matrix::Kind::Load) maps.push_back(&matrix->input);
    if (matrix->has_factor()) maps.push_back(&matrix->factor);
    if (matrix->loads_accumulators) maps.push_back(&matrix->addend);
  }
  if (const auto* vector = instruction.as<Vector>()) add_operands(*vector);
  if (const Kernel* kernel = instruction.kernel()) {
    for (const Link& link : kernel->chain) add_operands(link);
  }
  return maps;
}

std::vector<FeatureMap*> maps_of(Instruction& instruction) {
  std::vector<FeatureMap*> maps;
  for (const FeatureMap* map : input_maps(instruction))
    maps.push_back(const_cast<FeatureMap*>(map));
  if (Kernel* kernel = instruction.kernel()) maps.push_back(&kernel->output);
  return maps;
}

std::vector<ByteRange> read_ranges(const Instruction& instruction) {
  if (const auto* transfer = instruction.as<Transfer>()) {
    if (transfer->runs.indices.size == 0) return {transfer->from};
    return {transfer->from, transfer->runs.indices};
  }
  std::vector<ByteRange> ranges;
  const auto add = [&](const std::vector<ByteRange>& more) {
    ranges.insert(ranges.end(), more.begin(), more.end());
  };
  for (const FeatureMap* map : input_maps(instruction)) add(map->tile_ranges());
  if (const auto* matrix = instruction.as<Matrix>()) {
    add(matrix->weights);
    add(matrix->channel_scales);
  }
  if (const Kernel* kernel = instruction.kernel()) add(tables_of(*kernel));
  return ranges;
}

std::vector<ByteRange> write_ranges(const Instruction& instruction) {
  if (const auto* transfer = instruction.as<Transfer>()) return {transfer->to};
  const Kernel* kernel = instruction.kernel();
  if (!kernel) return {};
  std::vector<ByteRange> ranges;
  if (writes_output(instruction)) ranges = kernel->output.tile_ranges();
  ranges.push_back({region::kLocal, 0, kernel->blocking.end});
  return ranges;
}

}  // namespace tg
