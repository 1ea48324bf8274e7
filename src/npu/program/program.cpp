#include "npu/program/program.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"

namespace tg {

int64_t FeatureMap::channel_offset(int64_t channel) const {
  if (layout == Layout::Linear) return channel * byte_width(type);
  return channel / kBrickChannels * stride_brick + channel % kBrickChannels * byte_width(type);
}

FeatureMap FeatureMap::crop(const Extent& origin, const Extent& size) const {
  FeatureMap part = *this;
  part.shape = size;
  part.base = {};
  const auto up_to = [](int64_t edge, int64_t start, int64_t extent) {
    return start < edge ? std::min(edge - start, extent) : extent;
  };
  // Fills in the top and bottom tile of one side, and gives the top one's height.
  const auto side = [&](int top_tile, int64_t x) {
    const int64_t y = origin.height;
    const int64_t top = up_to(x < left_width ? left_top_height : right_top_height, y, size.height);
    const int64_t channel = channel_offset(origin.channels);
    part.base[top_tile] = pixel_offset(y, x) + channel;
    if (top < size.height) part.base[top_tile + 2] = pixel_offset(y + top, x) + channel;
    return top;
  };
  part.left_width = up_to(left_width, origin.width, size.width);
  part.left_top_height = side(0, origin.width);
  part.right_top_height = part.left_width < size.width ? side(1, left_width) : part.left_top_height;
  return part;
}

std::vector<ByteRange> FeatureMap::tile_ranges() const {
  // Strides may be negative, and groups of 16 channels closer than they are wide, so this takes the
  // extremes.
  const int64_t last_brick = (shape.channels - 1) / kBrickChannels * kBrickChannels;
  const auto [first_byte, last_element] =
      std::minmax({int64_t{0}, channel_offset(std::min(shape.channels, kBrickChannels) - 1),
                   channel_offset(std::max<int64_t>(last_brick - 1, 0)), channel_offset(last_brick),
                   channel_offset(shape.channels - 1)});
  std::vector<ByteRange> ranges;
  for (int tile = 0; tile < 4; ++tile) {
    const bool right = tile % 2 == 1;
    const int64_t top = std::min(shape.height, right ? right_top_height : left_top_height);
    const int64_t left = std::min(shape.width, left_width);
    const int64_t height = tile < 2 ? top : shape.height - top;
    const int64_t width = right ? shape.width - left : left;
    if (height <= 0 || width <= 0) continue;
    const int64_t down = (height - 1) * stride_y;
    const int64_t across = (width - 1) * stride_x;
    const int64_t start = std::min<int64_t>(down, 0) + std::min<int64_t>(across, 0) + first_byte;
    const int64_t end = std::max<int64_t>(down, 0) + std::max<int64_t>(across, 0) + last_element;
    ranges.push_back({region, base[tile] + start, end + byte_width(type) - start});
  }
  return ranges;
}

FeatureMap without_gaps(FeatureMap map) {
  const bool bricks = map.layout == Layout::Nhcwb16;
  const auto [height, width, channels] = map.shape;
  map.base = {map.base[0]};
  map.left_width = width;
  map.left_top_height = map.right_top_height = height;
  map.stride_x = (bricks ? kBrickChannels : channels) * byte_width(map.type);
  map.stride_brick = bricks ? width * map.stride_x : 0;
  map.stride_y = width * map.stride_x * (bricks ? ceil_div(channels, kBrickChannels) : 1);
  return map;
}

bool OutputStage::clamps(DType type) const {
  if (is_float(type))
    return real_min != OutputStage().real_min || real_max != OutputStage().real_max;
  return min > lowest(type) || max < highest(type);
}

Extent Matrix::input_pixels() const {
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
      "conv", "depthwise", "max_pool", "sum_pool", "average_pool", "channel_sum", "product"};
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
                                                 "layer_norm"};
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

std::optional<FeatureMap> input_of_box(const Instruction& kernel, const FeatureMap& input,
                                       const Extent& origin, const Extent& size) {
  Extent first = origin;
  Extent count = size;
  const auto* matrix = kernel.as<Matrix>();
  if (is_factor(kernel, input)) {
    if (matrix->factor_is_transposed) {
      return input.crop({origin.height, origin.channels, 0},
                        {size.height, size.channels, input.shape.channels});
    }
    return input.crop({origin.height, 0, origin.channels},
                      {size.height, input.shape.width, size.channels});
  }
  if (!is_channelwise(kernel)) {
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
  if (const auto* matrix = instruction.as<Matrix>()) {
    maps.push_back(&matrix->input);
    if (matrix->kind == Matrix::Kind::Product) maps.push_back(&matrix->factor);
  }
  if (const auto* vector = instruction.as<Vector>()) {
    for (const Vector::Operand& operand : vector->operands) {
      if (!operand.constant) maps.push_back(&operand.map);
    }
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
  if (const auto* transfer = instruction.as<Transfer>()) return {transfer->from};
  std::vector<ByteRange> ranges;
  const auto add = [&](const std::vector<ByteRange>& more) {
    ranges.insert(ranges.end(), more.begin(), more.end());
  };
  for (const FeatureMap* map : input_maps(instruction)) add(map->tile_ranges());
  if (const auto* matrix = instruction.as<Matrix>()) {
    add(matrix->weights);
    add(matrix->channel_scales);
  }
  const Kernel* kernel = instruction.kernel();
  if (kernel && kernel->stage.function == OutputStage::Function::Table) add({kernel->stage.table});
  return ranges;
}

std::vector<ByteRange> write_ranges(const Instruction& instruction) {
  if (const auto* transfer = instruction.as<Transfer>()) return {transfer->to};
  const Kernel* kernel = instruction.kernel();
  if (!kernel) return {};
  std::vector<ByteRange> ranges = kernel->output.tile_ranges();
  ranges.push_back({region::kLocal, 0, kernel->blocking.end});
  return ranges;
}

}  // namespace tg
