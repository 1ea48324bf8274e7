#include "compiler/costs.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/math.hpp"
#include "compiler/schedule/cores.hpp"
#include "compiler/schedule/forms.hpp"
#include "npu/program/blocks.hpp"
#include "npu/timing/work.hpp"

namespace tg::compiler {
namespace {

using enum Matrix::Traversal;

/// Time on the SRAM is never quite hidden: it slows the kernel's other units, and transfers.
constexpr double kContention = 0.2;
/// An elementwise kernel loses about this much with each block, as its reads and writes collide.
constexpr double kElementwiseBlockCycles = 8;

/// Leaves of the kernel's addresses only their alignment, so that it can stand for all like it.
Instruction typical(Instruction kernel) {
  for (FeatureMap* map : maps_of(kernel)) {
    map->base.fill(map->base[0] % kAlignment);
    if (const int64_t height = map->stored().shape.height; map->left_top_height < height)
      map->left_top_height = map->right_top_height = ceil_div(height, 2);
  }
  for (ByteRange* range : ranges_of(kernel)) range->offset %= kAlignment;
  return kernel;
}

/// All that the tunings of a typical() kernel depend on. If anything is left out, the plan depends
/// on which thread came first.
std::string signature(const Instruction& kernel, Split split) {
  std::string key;
  const auto add = [&](auto... numbers) {
    for (const int64_t number : {static_cast<int64_t>(numbers)...})
      key.append(reinterpret_cast<const char*>(&number), sizeof number);
  };
  const auto add_map = [&](const FeatureMap& map) {
    add(map.region, is_float(map.type) ? -1 - static_cast<int>(map.type) : byte_width(map.type),
        map.layout, map.shape.height, map.shape.width, map.shape.channels, map.stride_y,
        map.stride_x, map.stride_brick, map.base[0] % kAlignment,
        map.left_top_height < map.stored().shape.height, map.order);
  };
  const auto add_operation = [&](const Elementwise& operation) {
    add(operation.kind, operation.function);
    for (const Elementwise::Operand& operand : operation.operands)
      add(operand.is_in_memory(), byte_width(operand.map.type));
  };
  for (const FeatureMap* map : input_maps(kernel)) add_map(*map);
  add_map(kernel.kernel()->output);
  add(kernel.what.index(), kernel.kernel()->stage.function, kernel.kernel()->blocking.engine,
      split);
  if (const auto* matrix = kernel.as<Matrix>()) {
    add(matrix->kind, matrix->upscale, matrix->blocking.block.channels, matrix->weight_bits,
        matrix->shares_scale, matrix->factor_is_transposed, matrix->is_sparse,
        matrix->keeps_accumulators, matrix->resumes_accumulators,
        matrix->blocking.block.channels > 0 && matrix->traversal == TapsFirst);
    if (matrix->resizes()) {
      for (const Resampling& along : {matrix->resampling_y, matrix->resampling_x})
        add(along.numerator, along.denominator, along.offset);
    }
    for (const KernelAxis& axis : {matrix->y, matrix->x})
      add(axis.taps, axis.stride, axis.dilation, axis.pad_before, axis.pad_after);
    for (const auto* streams : {&matrix->weights, &matrix->channel_scales}) {
      for (const ByteRange& range : *streams) add(range.region, range.size);
    }
  } else {
    add_operation(*kernel.as<Vector>());
  }
  for (const Link& link : kernel.kernel()->chain) {
    add_operation(link);
    add(link.prior_type);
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
                                                    const Lowerer& lowerer) {
  if (!kernel.as<Matrix>() || kernel.as<Matrix>()->kind != Matrix::Kind::Conv)
    return {ChannelsFirst};
  const Matrix& matrix = *kernel.as<Matrix>();
  if (matrix.blocking.block.channels > 0) return {matrix.traversal};
  return lowerer.traversals(matrix);
}

/// Sorts, and keeps the few that are near the best and the best of each encoding.
void keep_better(std::vector<Tuning>& all) {
  constexpr size_t kMostKept = 24;
  constexpr double kNear = 1.5;
  const auto rank = [](const Tuning& t) {
    const Extent& block = t.blocking.block;
    return std::tuple(t.cycles, t.form, t.traversal, block.height, block.width, block.channels,
                      t.cut, t.blocking.engine, t.blocking.micro_block.channels,
                      t.blocking.has_fast_weights, t.blocking.skips_zeros);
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

struct Busy {
  double cycles = 0;     ///< The cycles for which the whole memory is busy.
  double map_beats = 0;  ///< For the feature maps.
};

/// From a block in the middle, which stands for all.
Busy busy_time(const Instruction& kernel, int memory, const timing::Model& model) {
  const auto work = model.instruction_set().work(kernel, model.memories());
  const Blocks blocks(*kernel.kernel());
  const Extent size = blocks.size(0);
  const Extent& shape = kernel.kernel()->output.shape;
  const timing::BlockWork one = work->block({shape.height >= 2 * size.height ? size.height : 0,
                                             shape.width >= 2 * size.width ? size.width : 0, 0},
                                            size);
  const auto on = [&](const timing::Access& access) {
    return access.memory == memory ? access.memory_cycles : 0;
  };
  const auto passes = static_cast<double>(work->passes());
  const double full_blocks =
      static_cast<double>(shape.elements()) / static_cast<double>(size.elements());
  const auto for_maps = [&](const auto& of) {
    return full_blocks *
           (passes * (of(one.inputs[0]) + of(one.inputs[1]) + of(one.inputs[2])) + of(one.output));
  };
  return {for_maps(on) +
              static_cast<double>(blocks.count()) * (passes * on(one.weights) + on(one.scales)),
          for_maps([&](const timing::Access& access) {
            return access.memory == memory ? access.traffic.beats : 0;
          })};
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

void tune(Task& task, const Tuning& tuning) {
  task.instruction = tuned(task.instruction, tuning);
  task.cut = tuning.cut;
  task.cycles = tuning.cycles;
  task.sram_cycles = tuning.sram_cycles;
  task.weight_reads = tuning.weight_reads;
}

Costs::Costs(const Target& target, Units units)
    : target_(target),
      units_(std::move(units)),
      model_(target),
      lowerer_(target.npu->backend->lowerer(model_.npu())),
      weights_(isa(), abilities().has_one_weight_order) {
  const timing::MemorySystem& memories = model_.memories();
  const int constants = memories.memory_of(region::kConstants);
  const int sram = memories.memory_of(sram_region());
  const double constant_rate = memories.peak_bytes_per_cycle(constants, timing::Direction::Read);
  constant_byte_cycles_ = 1 / constant_rate;
  const timing::Access burst = memories.through(
      memories.access(ByteRange{region::kConstants, 0, target.constants.max_burst_bytes},
                      timing::Direction::Read),
      model_.npu().rates.read_buffers.transfers);
  transfer_rate_ = burst.traffic.bytes / std::max(burst.traffic.cycles, burst.buffer_cycles());
  transfer_byte_cycles_ = 1 / transfer_rate_;
  constants_are_slow_ =
      constant_rate < memories.peak_bytes_per_cycle(sram, timing::Direction::Read);
}

Instruction Costs::located(const Task& task, const Buffers& buffers, bool staged) {
  Instruction kernel = task.instruction;
  for (FeatureMap* map : maps_of(kernel)) map->region = buffers[map->region].region;
  for (ByteRange* stream : streams_of(kernel)) stream->region = buffers[stream->region].region;
  if (!task.weights) return kernel;
  Matrix& matrix = std::get<Matrix>(kernel.what);
  const WeightStore::Size size = weights_.estimate(matrix, task.weights);
  const int region = staged ? sram_region() : region::kConstants;
  const auto of_slice = [&](int64_t bytes) {
    return bytes * matrix.output.shape.channels / std::ssize(task.weights->bias);
  };
  if (matrix.has_weights())
    matrix.weights = {
        {region, 0, of_slice(weights_.has_one_order() ? size.weights : roughly(size.weights))}};
  matrix.channel_scales = {{region, 0, of_slice(size.scales)}};
  return kernel;
}

const std::vector<Tuning>& Costs::tunings(const Instruction& located, Split split) {
  return tunings_.get(signature(located, split),
                      [&] { return find_tunings(typical(located), split); });
}

void Costs::add_tunings(Instruction part, int64_t parts, const Tuning& plain,
                        std::vector<Tuning>& found) const {
  const Npu& npu = model_.npu();
  const Blocking given = part.kernel()->blocking;
  const Extent shape = part.kernel()->output.shape;
  const auto* matrix = part.as<Matrix>();
  const int64_t usual_bytes = matrix && !matrix->weights.empty() ? matrix->weights[0].size : 0;
  for (const Matrix::Traversal traversal : promising_traversals(part, *lowerer_)) {
    apply({.traversal = traversal, .blocking = {.engine = given.engine}}, part);
    for (const Blocking& blocking : isa().legal_blockings(part)) {
      const Extent& block = blocking.block;
      if (given.block.channels > 0 && block.channels != given.block.channels) continue;
      if (!abilities().lists_few_blockings &&
          (!is_promising_block(block.height, shape.height, npu.micro_block.height) ||
           !is_promising_block(block.width, shape.width, npu.micro_block.width)))
        continue;
      Tuning& tuning = found.emplace_back(Tuning{plain.form, traversal, blocking, plain.cut});
      apply(tuning, part);
      if (usual_bytes > 0) {
        int64_t& bytes = std::get<Matrix>(part.what).weights[0].size;
        bytes = isa().fixed_weight_bytes(*matrix).value_or(usual_bytes);
        tuning.further_weight_bytes = std::max<int64_t>(bytes - usual_bytes, 0);
      }
      const Busy busy = busy_time(part, model_.memories().memory_of(sram_region()), model_);
      tuning.sram_cycles = busy.cycles * static_cast<double>(parts);
      // Cores that share out the channels go through the same pixels, and so the same banks, in
      // step.
      const double rivals = plain.cut == Cut::Channels ? static_cast<double>(parts - 1) : 0;
      tuning.cycles = model_.cycles_alone(part, parts) +
                      kContention * (tuning.sram_cycles + rivals * busy.map_beats) +
                      (parts > 1 ? npu.rates.barrier_cycles : 0);
      if (!matrix)
        tuning.cycles +=
            kElementwiseBlockCycles * static_cast<double>(Blocks(*part.kernel()).count());
      tuning.weight_reads = weight_reads(*part.kernel()) * (plain.cut == Cut::Channels ? 1 : parts);
    }
  }
}

std::vector<Tuning> Costs::find_tunings(const Instruction& located, Split split) const {
  if (const std::optional<Transfer> transfer = as_transfer(located))
    return {{.cycles = model_.cycles_alone({*transfer})}};
  std::vector<Tuning> found;
  const std::vector<Instruction> forms = forms_of(located);
  for (size_t index = 0; index < forms.size() && cores() > 1; ++index) {
    for (const Cut cut : cuts_for(forms[index], split, model_.npu())) {
      const std::vector<Instruction> parts = parts_of(forms[index], cut, model_.npu());
      add_tunings(parts[0], std::ssize(parts), {.form = index, .cut = cut}, found);
    }
  }
  // One core can win only where barriers are much of the time.
  constexpr double kBarriersInShortKernel = 20;
  const bool may_stay_whole =
      found.empty() ||
      (split == Split::Auto && std::ranges::min(found, {}, &Tuning::cycles).cycles <
                                   kBarriersInShortKernel * model_.npu().rates.barrier_cycles);
  for (size_t index = 0; index < forms.size() && may_stay_whole; ++index)
    add_tunings(forms[index], 1, {.form = index}, found);
  if (found.empty()) fault("no block of it fits the NPU's local memory");
  keep_better(found);
  return found;
}

double Costs::cycles_at_best(const Task& task, const Buffers& buffers,
                             std::span<const BufferId> in_arena) {
  Instruction kernel = located(task, buffers, constants_are_slow_);
  Instruction unplaced = task.instruction;
  const std::vector<FeatureMap*> given = maps_of(unplaced);
  const std::vector<FeatureMap*> placed = maps_of(kernel);
  for (size_t i = 0; i < placed.size(); ++i) {
    if (placed[i]->region != region::kConstants &&
        std::ranges::count(in_arena, given[i]->region) == 0)
      placed[i]->region = sram_region();
  }
  for (ByteRange* stream : streams_of(kernel)) {
    if (stream->region != region::kConstants) stream->region = sram_region();
  }
  return std::max(tunings(kernel, task.split)[0].cycles, constant_cycles(kKernelCommandBytes));
}

}  // namespace tg::compiler
