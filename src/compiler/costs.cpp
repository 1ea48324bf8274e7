#include "compiler/costs.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/math.hpp"
#include "compiler/forms.hpp"
#include "program/blocks.hpp"
#include "timing/work.hpp"

namespace tg::compiler {
namespace {

using enum Matrix::Traversal;

/// Time on the SRAM is never quite hidden: it slows the kernel's other units, and transfers.
constexpr double kContention = 0.2;

/// All that a located kernel's tunings depend on.
std::string signature(const Instruction& kernel) {
  std::string key;
  const auto add = [&](auto... numbers) {
    for (const int64_t number : {static_cast<int64_t>(numbers)...})
      key.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  const auto add_map = [&](const FeatureMap& map) {
    add(map.region, byte_width(map.type), map.layout, map.shape.height, map.shape.width,
        map.shape.channels, map.stride_y, map.stride_x, map.left_top_height < map.shape.height);
  };
  for (const FeatureMap* map : input_maps(kernel)) add_map(*map);
  add_map(kernel.kernel()->output);
  add(kernel.what.index(), kernel.kernel()->stage.function);
  if (const auto* matrix = kernel.as<Matrix>()) {
    add(matrix->kind, matrix->upscale, matrix->blocking.block.channels);
    for (const KernelAxis& axis : {matrix->y, matrix->x})
      add(axis.taps, axis.stride, axis.dilation, axis.pad_before, axis.pad_after);
    for (const ByteRange& range : matrix->weights) add(range.region, range.size);
  } else {
    add(kernel.as<Vector>()->kind);
  }
  return key;
}

/// Rounds to a few digits, so that layers of one shape share their tunings.
int64_t roughly(int64_t bytes) {
  constexpr int kDigits = 3;
  const int spare = static_cast<int>(std::bit_width(static_cast<uint64_t>(bytes))) - kDigits;
  return round_up(bytes, int64_t{1} << std::max(spare, 0));
}

std::vector<Matrix::Traversal> promising_traversals(const Instruction& kernel,
                                                    const InstructionSet& isa) {
  if (!kernel.as<Matrix>() || kernel.as<Matrix>()->kind != Matrix::Kind::Conv)
    return {ChannelsFirst};
  Matrix matrix = *kernel.as<Matrix>();
  if (matrix.blocking.block.channels > 0) return {matrix.traversal};
  matrix.blocking.block = matrix.output.shape;
  const auto padded = [&](Matrix::Traversal traversal) {
    matrix.traversal = traversal;
    return isa.padded_weight_count(matrix);
  };
  const int64_t channels_first = padded(ChannelsFirst);
  const int64_t taps_first = padded(TapsFirst);
  if (4 * channels_first < 3 * taps_first) return {ChannelsFirst};
  if (4 * taps_first < 3 * channels_first) return {TapsFirst};
  return {ChannelsFirst, TapsFirst};
}

/// Whether no shorter block covers the axis in as few pieces. Many pieces cost about the same
/// whatever their number, so short blocks are thinned out.
bool is_promising(int64_t block, int64_t extent, int64_t step) {
  if (block != round_up(ceil_div(extent, ceil_div(extent, block)), step)) return false;
  const auto steps = static_cast<uint64_t>(block / step);
  return extent % block == 0 || extent <= 6 * block || (steps >> std::countr_zero(steps)) <= 3;
}

/// Sorts, and keeps the few that are near the best and the best of each encoding.
void keep_better(std::vector<Tuning>& all) {
  constexpr size_t kMostKept = 24;
  constexpr double kNear = 1.5;
  const auto rank = [](const Tuning& t) {
    const Extent& block = t.blocking.block;
    return std::tuple(t.cycles, t.form, t.traversal, block.height, block.width, block.channels);
  };
  std::sort(all.begin(), all.end(),
            [&](const Tuning& a, const Tuning& b) { return rank(a) < rank(b); });
  std::vector<Tuning> kept;
  for (const Tuning& tuning : all) {
    // A lower block lets the output follow the input more closely.
    const auto covers = [&](const Tuning& other) {
      return other.encodes_like(tuning) &&
             (tuning.cycles > kNear * all[0].cycles ||
              (kept.size() >= kMostKept &&
               other.blocking.block.height <= tuning.blocking.block.height));
    };
    if (std::none_of(kept.begin(), kept.end(), covers)) kept.push_back(tuning);
  }
  all = std::move(kept);
}

/// From a block in the middle, which stands for all.
double busy_cycles(const Instruction& kernel, int memory, const timing::Model& model) {
  const timing::KernelWork work(kernel, model.npu(), model.instruction_set(), model.memories());
  const Blocks blocks(*kernel.kernel());
  const Extent size = blocks.size(0);
  const Extent& shape = kernel.kernel()->output.shape;
  const timing::BlockWork one = work.block({shape.height >= 2 * size.height ? size.height : 0,
                                            shape.width >= 2 * size.width ? size.width : 0, 0},
                                           size);
  const auto on = [&](const timing::Access& access) {
    return access.memory == memory ? access.memory_cycles : 0;
  };
  const auto passes = static_cast<double>(work.passes());
  const double full_blocks =
      static_cast<double>(shape.elements()) / static_cast<double>(size.elements());
  return full_blocks * (passes * (on(one.inputs[0]) + on(one.inputs[1])) + on(one.output)) +
         static_cast<double>(blocks.count()) * (passes * on(one.weights) + on(one.scales));
}

void apply(const Tuning& tuning, Instruction& form) {
  form.kernel()->blocking = tuning.blocking;
  if (auto* matrix = std::get_if<Matrix>(&form.what)) matrix->traversal = tuning.traversal;
}

}  // namespace

Instruction tuned(const Instruction& kernel, const Tuning& tuning) {
  Instruction form = tuning.form == 0 ? kernel : forms_of(kernel).at(tuning.form);
  apply(tuning, form);
  return form;
}

Costs::Costs(const Target& target) : target_(target), model_(target), weights_(isa()) {
  const timing::MemorySystem& memories = model_.memories();
  const int constants = memories.memory_of(region::kConstants);
  const int sram = memories.memory_of(sram_region());
  constant_rate_ = memories.peak_bytes_per_cycle(constants, timing::Direction::Read);
  constants_are_slow_ =
      constant_rate_ < memories.peak_bytes_per_cycle(sram, timing::Direction::Read);
}

Instruction Costs::located(const Task& task, const Buffers& buffers, bool staged) {
  Instruction kernel = task.instruction;
  for (FeatureMap* map : maps_of(kernel)) map->region = buffers[map->region].region;
  for (ByteRange* stream : streams_of(kernel)) stream->region = buffers[stream->region].region;
  if (!task.weights) return kernel;
  Matrix& matrix = std::get<Matrix>(kernel.what);
  const WeightStore::Size size = weights_.estimate(matrix, task.weights);
  const int region = staged ? sram_region() : region::kConstants;
  matrix.weights = {{region, 0, roughly(size.weights)}};
  matrix.channel_scales = {{region, 0, size.scales}};
  return kernel;
}

const std::vector<Tuning>& Costs::tunings(const Instruction& located) {
  std::string key = signature(located);
  if (const auto known = tunings_.find(key); known != tunings_.end()) return known->second;
  return tunings_.emplace(std::move(key), find_tunings(located)).first->second;
}

std::vector<Tuning> Costs::find_tunings(const Instruction& located) const {
  const Extent& step = model_.npu().micro_block;
  const int64_t given_channels = located.kernel()->blocking.block.channels;
  std::vector<Tuning> found;
  std::vector<Instruction> forms = forms_of(located);
  for (size_t index = 0; index < forms.size(); ++index) {
    Instruction& form = forms[index];
    const Extent shape = form.kernel()->output.shape;
    for (const Matrix::Traversal traversal : promising_traversals(form, isa())) {
      apply({index, traversal}, form);
      for (const Blocking& blocking : isa().legal_blockings(form)) {
        const Extent& block = blocking.block;
        if ((given_channels > 0 && block.channels != given_channels) ||
            !is_promising(block.height, shape.height, step.height) ||
            !is_promising(block.width, shape.width, step.width)) {
          continue;
        }
        Tuning& tuning = found.emplace_back(Tuning{index, traversal, blocking});
        apply(tuning, form);
        tuning.sram_cycles = busy_cycles(form, model_.memories().memory_of(sram_region()), model_);
        tuning.cycles = model_.cycles_alone(form) + kContention * tuning.sram_cycles;
        tuning.weight_reads =
            ceil_div(shape.height, block.height) * ceil_div(shape.width, block.width);
      }
    }
  }
  if (found.empty()) fault("no block of it fits the NPU's local memory");
  keep_better(found);
  return found;
}

double Costs::cycles_at_best(const Task& task, const Buffers& buffers) {
  Instruction kernel = located(task, buffers, constants_are_slow_);
  for (FeatureMap* map : maps_of(kernel)) {
    if (map->region != region::kConstants) map->region = sram_region();
  }
  for (ByteRange* stream : streams_of(kernel)) {
    if (stream->region != region::kConstants) stream->region = sram_region();
  }
  return std::max(tunings(kernel)[0].cycles, constant_cycles(kKernelCommandBytes));
}

}  // namespace tg::compiler
