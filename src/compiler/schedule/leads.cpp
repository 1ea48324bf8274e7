#include "compiler/schedule/leads.hpp"

#include <algorithm>
#include <numeric>

#include "base/math.hpp"
#include "npu/program/hazards.hpp"

namespace tg::compiler {
namespace {

/// Beyond any buffer's size.
constexpr int64_t kFar = int64_t{1} << 48;

/// The end of the bytes of `map` up to an element.
int64_t end_at(const FeatureMap& map, int64_t y, int64_t x, int64_t channel) {
  return map.pixel_offset(y, x) + map.channel_offset(channel) + byte_width(map.type);
}

/// The lowest byte of `input` that the outputs from a pixel on, down and to the right, read.
int64_t start_at(const Instruction& kernel, const FeatureMap& input, int64_t y, int64_t x) {
  if (const Matrix* matrix = window_over(kernel, input)) {
    y = std::max<int64_t>(y * matrix->y.stride - matrix->y.pad_before, 0);
    x = std::max<int64_t>(x * matrix->x.stride - matrix->x.pad_before, 0);
  }
  return input.pixel_offset(std::min(y, input.shape.height - 1),
                            std::min(x, input.shape.width - 1));
}

int64_t lead_by_blocks(const Instruction& kernel, const FeatureMap& input) {
  const FeatureMap& output = kernel.kernel()->output;
  const Extent& shape = output.shape;
  const Extent& block = kernel.kernel()->blocking.block;
  const int64_t last_channels = (shape.channels - 1) / block.channels * block.channels;
  int64_t lead = -kFar;
  int64_t still_to_read = kFar;
  for (int64_t y = (shape.height - 1) / block.height * block.height; y >= 0; y -= block.height) {
    for (int64_t x = (shape.width - 1) / block.width * block.width; x >= 0; x -= block.width) {
      const int64_t bottom = std::min(y + block.height, shape.height) - 1;
      const int64_t right = std::min(x + block.width, shape.width) - 1;
      const int64_t from_here = std::min(still_to_read, start_at(kernel, input, y, x));
      // Without accumulators, results may leave before all of a block's input has come.
      if (kernel.as<Vector>()) still_to_read = from_here;
      lead = std::max(lead, end_at(output, bottom, right, shape.channels - 1) - still_to_read);
      still_to_read = from_here;
      // All but the last block of these pixels are written while their input is still needed.
      if (last_channels > 0)
        lead = std::max(lead, end_at(output, bottom, right, last_channels - 1) - still_to_read);
    }
  }
  return lead;
}

/// Where output and input have one layout and blocks keep to their channels, a block harms only
/// its neighbours in those channels.
std::optional<int64_t> lead_by_rows(const Instruction& kernel, const FeatureMap& input) {
  const FeatureMap& output = kernel.kernel()->output;
  const Extent& block = kernel.kernel()->blocking.block;
  const auto* matrix = kernel.as<Matrix>();
  const KernelAxis y = matrix ? matrix->y : KernelAxis{};
  const KernelAxis x = matrix ? matrix->x : KernelAxis{};
  const bool is_alike =
      input.layout == output.layout && input.stride_x == output.stride_x &&
      input.stride_y == output.stride_y && input.stride_brick == output.stride_brick &&
      byte_width(input.type) == byte_width(output.type) &&
      input.shape.channels == output.shape.channels && (matrix || input.shape == output.shape);
  const int64_t row_end = end_at(input, 0, std::max(input.shape.width, output.shape.width) - 1,
                                 input.shape.channels - 1);
  if (!is_alike || row_end - input.base[0] > input.stride_y || y.stride != 1 || x.stride != 1 ||
      (!is_channelwise(kernel) && block.channels < output.shape.channels)) {
    return std::nullopt;
  }
  int64_t rows = block.height < output.shape.height ? y.pad_before : 0;
  if (block.width < output.shape.width && x.pad_before > 0) rows = block.height + y.pad_before;
  return round_up(rows * input.stride_y, std::lcm(input.stride_y, kAlignment)) + output.base[0] -
         input.base[0];
}

std::vector<const FeatureMap*> maps_onto(BufferId input, const Instruction& kernel) {
  std::vector<const FeatureMap*> maps = input_maps(kernel);
  std::erase_if(maps, [&](const FeatureMap* map) { return map->region != input; });
  return maps;
}

}  // namespace

Overlap overlap_in_kernel(const Instruction& kernel, BufferId input) {
  const FeatureMap& output = kernel.kernel()->output;
  Overlap overlap{static_cast<size_t>(input), static_cast<size_t>(output.region), kFar};
  const std::vector<const FeatureMap*> maps = maps_onto(input, kernel);
  const auto is_in_step = [&](const FeatureMap* map) {
    return map->base[0] == maps[0]->base[0] && is_one_to_one(kernel, *map);
  };
  if (!maps.empty() && std::ranges::all_of(maps, is_in_step))
    overlap.row_lead = output.base[0] - maps[0]->base[0];
  return overlap;
}

Overlap overlap_in_blocks(const Instruction& kernel, BufferId input) {
  Overlap overlap{static_cast<size_t>(input), static_cast<size_t>(kernel.kernel()->output.region),
                  kFar};
  const std::vector<const FeatureMap*> maps = maps_onto(input, kernel);
  const auto is_read_whole = [&](const FeatureMap* map) { return is_factor(kernel, *map); };
  if (!can_be_striped(kernel) || std::ranges::any_of(maps, is_read_whole)) return overlap;
  overlap.lead = -kFar;
  for (const FeatureMap* map : maps)
    overlap.lead = std::max(overlap.lead, lead_by_blocks(kernel, *map));
  if (maps.size() == 1) overlap.row_lead = lead_by_rows(kernel, *maps[0]);
  return overlap;
}

Overlap overlap_in_stripes(std::span<const Task* const> tasks, std::span<const Stripe> stripes,
                           BufferId input, BufferId output) {
  std::vector<std::pair<size_t, const FeatureMap*>> readers;
  for (size_t task = 0; task < tasks.size(); ++task) {
    for (const FeatureMap* map : input_maps(tasks[task]->instruction)) {
      if (map->region == input) readers.emplace_back(task, map);
    }
  }
  int64_t lead = -kFar;
  int64_t still_to_read = kFar;
  for (auto stripe = stripes.rbegin(); stripe != stripes.rend(); ++stripe) {
    const Task& task = *tasks[stripe->task];
    for (const auto& [reader, map] : readers) {
      if (reader == stripe->task)
        still_to_read =
            std::min(still_to_read, start_at(task.instruction, *map, stripe->rows.first, 0));
    }
    const FeatureMap& written = task.output();
    if (written.region != output) continue;
    lead = std::max(lead, end_at(written, stripe->rows.end - 1, written.shape.width - 1,
                                 written.shape.channels - 1) -
                              still_to_read);
  }
  return {static_cast<size_t>(input), static_cast<size_t>(output), lead};
}

Overlap overlap_in_rising_stripes(const Task& task, std::span<const Stripe> stripes,
                                  BufferId input) {
  int64_t lead = -kFar;
  for (const FeatureMap* map : maps_onto(input, task.instruction)) {
    for (const Stripe& stripe : stripes) {
      const int64_t bottom =
          std::max<int64_t>(rows_read(task.instruction, *map, stripe.rows).end, 1);
      lead =
          std::max(lead, end_at(*map, bottom - 1, map->shape.width - 1, map->shape.channels - 1) -
                             task.output().pixel_offset(stripe.rows.first, 0));
    }
  }
  return {static_cast<size_t>(task.output().region), static_cast<size_t>(input), lead};
}

int64_t joint_bytes(const Overlap& overlap, int64_t input_bytes, int64_t output_bytes) {
  const auto at = [&](int64_t lead) {
    return std::max(input_bytes + lead, output_bytes) - std::min<int64_t>(lead, 0);
  };
  const int64_t bytes = at(std::clamp<int64_t>(overlap.lead, 0, output_bytes));
  return overlap.row_lead ? std::min(bytes, at(*overlap.row_lead)) : bytes;
}

}  // namespace tg::compiler
