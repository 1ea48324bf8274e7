#include "compiler/builder.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/text.hpp"
#include "compiler/partition/order.hpp"
#include "compiler/schedule/cores.hpp"
#include "compiler/schedule/sync.hpp"
#include "graph/ops/delegate.hpp"
#include "runtime/npu_call.hpp"

namespace tg::compiler {
namespace {

using ops::Delegate;

/// Formats the first few as "'a' (16 KiB), 'b' (2 KiB)".
std::string sizes_text(const std::vector<std::pair<std::string, int64_t>>& largest_first) {
  constexpr size_t kMostNamed = 4;
  std::vector<std::string> texts;
  for (const auto& [name, bytes] : largest_first) {
    if (texts.size() < kMostNamed)
      texts.push_back(fmt::format("{} ({})", quote(name), size_text(bytes)));
  }
  return join(texts, ", ");
}

/// Names a buffer as a profile does: by the layer that writes it, unless the CPU touches it too.
std::string shown_name(const Buffer& buffer, const Workload& lowered) {
  if (buffer.role == Buffer::Role::Shared || buffer.role == Buffer::Role::State) return buffer.name;
  for (const Step& step : lowered.steps) {
    for (const Task& task : step.tasks) {
      if (lowered.buffers[task.output().region].name == buffer.name)
        return step.program.layers.at(task.instruction.layer);
    }
  }
  return buffer.name;
}

/// The end of a message that `flag` allows too little.
std::string arena_advice(const ScheduledModel& plan, Assigned& assigned, const char* flag) {
  const Buffers& buffers = plan.workload.buffers;
  std::vector<std::pair<std::string, int64_t>> sizes;
  int64_t sum = 0;
  for (const BufferId id : plan.allocation.fullest(buffers, region::kArena)) {
    sizes.emplace_back(shown_name(buffers[id], assigned.lowered(plan.style).workload),
                       buffers[id].bytes);
    sum += buffers[id].bytes;
  }
  return fmt::format(
      "At its fullest it holds the tensors of {}{}. Allow more with {}, or make these tensors "
      "smaller",
      sizes_text(sizes),
      sum > plan.bytes(region::kArena)
          ? ", which overlap, as a layer writes over input that it has read"
          : "",
      flag);
}

std::string flash_message(const ScheduledModel& plan, int64_t least, const Memory& memory,
                          int64_t cap) {
  const auto& [graph, buffers, steps] = plan.workload;
  std::map<std::string, int64_t> by_name;
  for (BufferId id = kFirstBuffer; id < buffers.end(); ++id) {
    if (buffers[id].contents && plan.allocation.time_steps.lifetimes[id])
      by_name[buffers[id].name] += buffers[id].bytes;
  }
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.inputs) {
      const Value& value = graph.values[id];
      if (value.is_constant() && !node.as<Delegate>()) by_name[value.name] = value.type.bytes();
    }
  }
  std::vector<std::pair<std::string, int64_t>> sizes(by_name.begin(), by_name.end());
  std::ranges::sort(sizes, {}, [](const auto& one) { return std::pair(-one.second, one.first); });
  return fmt::format(
      "the board's file takes at least {} bytes, but {} has {}.{} Allow more with --flash or in "
      "the target file, or make the model smaller, as --compress does if its budget is loose "
      "enough",
      least, quote(memory.name), cap,
      sizes.empty() ? "" : fmt::format(" Its largest constants are {}.", sizes_text(sizes)));
}

void move_arena(Program& program, int64_t start) {
  const auto move = [&](ByteRange& range) {
    if (range.region == region::kArena) range.offset += start;
  };
  for (Instruction& instruction : program.instructions) {
    for (FeatureMap* map : maps_of(instruction)) {
      if (map->region != region::kArena) continue;
      if (map->left_top_height < map->shape.height) map->base[2] += start;
      map->base[0] += start;
    }
    for (ByteRange* range : ranges_of(instruction)) move(*range);
  }
}

}  // namespace

Assigned::Assigned(const Graph& graph, Reasons why, Costs& with, const Options& options)
    : board(graph),
      reasons(std::move(why)),
      costs(with),
      partitions(partition(board, devices_by({&reasons, 1}))),
      planner([this](Style style) -> const Workload& { return lowered(style).workload; }, costs,
              options) {
  order_nodes(board, partitions);
  if (costs.stages() > 1) cut_into_stages(board, partitions, costs);
}

const Lowered& Assigned::lowered(Style style) {
  if (!lowered_.contains(style))
    lowered_.emplace(style, link_and_lower(board, partitions, costs, style));
  return lowered_.at(style);
}

Builder::Builder(Assigned& assigned, const Options& options,
                 std::optional<int64_t> interpreter_bytes)
    : assigned_(assigned),
      costs_(assigned.costs),
      target_(costs_.target()),
      deployment_(*target_.deployment),
      options_(options),
      sram_cap_(options.sram_bytes ? options.sram_bytes : target_.sram().size_bytes),
      flash_cap_(options.flash_bytes ? options.flash_bytes : target_.constants.size_bytes) {
  // The interpreter lays the fast scratch over the arena, so that must be as large.
  if (const auto& room = target_.arena.size_bytes; room && target_.fast_scratch) {
    const int64_t covered =
        std::max<int64_t>(*room - (deployment_.traits.overlays_fast_scratch ? kAlignment : 0), 0);
    sram_cap_ = std::min(sram_cap_.value_or(covered), covered);
  }
  if (costs_.stages() > 1)
    sram_cap_ = sram_cap_.value() / costs_.stages() / costs_.alignment() * costs_.alignment();
  if (deployment_.has_interpreter() && !target_.fast_scratch) {
    interpreter_bytes_ = interpreter_bytes
                             ? *interpreter_bytes
                             : deployment_.interpreter_bytes(assigned.lowered({}).workload.graph);
  }
  std::variant<ScheduledModel, Shortfall> found = fastest();
  if (const auto* shortfall = std::get_if<Shortfall>(&found)) {
    shortfall_ = *shortfall;
    return;
  }
  plan_ = std::get<ScheduledModel>(std::move(found));
  fastest_ = plan_->figures;
  if (!options.least_memory) return;
  Planner::Fits fits;
  if (flash_cap_) fits = [&](const ScheduledModel& plan) { return fits_flash(plan); };
  plan_ = assigned.planner.leanest(options.techniques, std::move(*plan_), fits);
}

bool Builder::beats(const Builder& other) const {
  if (fits() != other.fits()) return fits();
  if (fits()) {
    const double most_cycles = kLeanSlowdown * std::min(fastest_.cycles, other.fastest_.cycles);
    const auto rank = [&](const Builder& one) {
      const Figures figures = one.with_interpreter(one.plan_->figures);
      const bool is_lean = options_.least_memory && figures.cycles <= most_cycles;
      return std::pair(is_lean ? figures.sram_bytes : INT64_MAX, figures.cycles);
    };
    return rank(*this) < rank(other);
  }
  return std::pair(shortfall_.is_of_sram, shortfall_.least_bytes) <
         std::pair(other.shortfall_.is_of_sram, other.shortfall_.least_bytes);
}

const ScheduledModel& Builder::plan() const {
  if (!plan_) fault("{}", shortfall_.message);
  return *plan_;
}

int64_t Builder::reserved(int64_t tensor_bytes) const {
  return interpreter_bytes_ ? deployment_.arena_bytes(tensor_bytes, *interpreter_bytes_)
                            : tensor_bytes;
}

Figures Builder::with_interpreter(Figures figures) const {
  figures.sram_bytes = reserved(figures.sram_bytes);
  return figures;
}

std::optional<int64_t> Builder::tensor_cap(std::optional<int64_t> bytes) const {
  if (bytes && interpreter_bytes_)
    bytes = deployment_.room_for_tensors(*bytes, *interpreter_bytes_);
  if (!options_.arena_bytes || target_.fast_scratch) return bytes;
  return std::min(*options_.arena_bytes, bytes.value_or(INT64_MAX));
}

/// The size of a shared SRAM is no offer of all of it. The model takes what it would without a cap,
/// leaves others their part if it can, and only then takes the rest.
std::variant<ScheduledModel, Builder::Shortfall> Builder::fastest() {
  if (!options_.sram_bytes && sram_cap_ && target_.sram().shared) {
    const int64_t own_part = *sram_cap_ / 100 * kSharedSramPercent;
    for (const std::optional<int64_t> bytes : {std::optional<int64_t>(), {own_part}}) {
      std::variant<ScheduledModel, Shortfall> found = fastest(tensor_cap(bytes));
      const ScheduledModel* plan = std::get_if<ScheduledModel>(&found);
      if (plan && reserved(plan->figures.sram_bytes) <= own_part) return found;
    }
  }
  return fastest(tensor_cap(sram_cap_));
}

std::variant<ScheduledModel, Builder::Shortfall> Builder::fastest(std::optional<int64_t> cap) {
  std::optional<ScheduledModel> plan =
      cap && *cap < 0 ? std::nullopt : assigned_.planner.fastest(options_.techniques, cap);
  if (!plan) return sram_shortfall(smallest());
  if (!fits_arena(*plan)) {
    const int64_t bytes = plan->bytes(region::kArena);
    return Shortfall{true, bytes,
                     fmt::format("the arena takes with its spills {} bytes, but {} has {}. {}",
                                 bytes, quote(target_.arena.name), target_.arena.size_bytes.value(),
                                 arena_advice(*plan, assigned_, "--arena or in the target file"))};
  }
  if (fits_flash(*plan)) return std::move(*plan);
  return within_flash(*plan, cap);
}

Builder::Shortfall Builder::sram_shortfall(const ScheduledModel& smallest) const {
  const int64_t tensors = smallest.bytes(region::kArena);
  const int64_t all = reserved(tensors);
  if (options_.arena_bytes && tensors > *options_.arena_bytes) {
    return {true, tensors,
            fmt::format(
                "the tensors take at least {} bytes, but the arena has room for {}. {}", tensors,
                *options_.arena_bytes,
                arena_advice(smallest, assigned_, sram_cap_ ? "--arena and --sram" : "--arena"))};
  }
  const std::string parts = all == tensors ? ""
                                           : fmt::format(", {} for tensors and the rest for {}",
                                                         tensors, deployment_.traits.interpreter);
  return {true, all,
          fmt::format("the arena takes at least {} bytes{}, but {} has {}. {}", all, parts,
                      quote(target_.arena.name), sram_cap_.value_or(0),
                      arena_advice(smallest, assigned_, "--sram or in the target file"))};
}

/// Stripes, slices and transfers take commands. The plans that are tried do not depend on the cap,
/// so the least size among them works as one.
std::variant<ScheduledModel, Builder::Shortfall> Builder::within_flash(const ScheduledModel& plan,
                                                                       std::optional<int64_t> cap) {
  int64_t least = file_bytes(plan);
  std::optional<ScheduledModel> best;
  for (const double price : {0.25, 2.0, 16.0, 256.0, 1e6}) {
    std::optional<ScheduledModel> next = assigned_.planner.fastest(options_.techniques, cap, price);
    if (!next || !fits_arena(*next)) continue;
    const int64_t bytes = file_bytes(*next);
    least = std::min(least, bytes);
    if (bytes <= *flash_cap_ && (!best || next->figures.cycles < best->figures.cycles))
      best = std::move(next);
  }
  if (best) return std::move(*best);
  return Shortfall{false, least, flash_message(plan, least, target_.constants, *flash_cap_)};
}

int64_t Builder::file_bytes(const ScheduledModel& plan) const {
  ConstantPool constants;
  Graph graph = emit(plan, constants, 0);
  drop_unused_values(graph);
  return deployment_.stored_bytes(std::move(graph));
}

std::vector<ByteRange> Builder::alive_at(size_t node) const {
  const auto& [graph, buffers, steps] = plan().workload;
  const Allocation& allocation = plan().allocation;
  const int64_t time_step = allocation.time_steps.of_step[node] - 1;
  std::vector<ByteRange> alive;
  for (BufferId id = kFirstBuffer; id < buffers.end(); ++id) {
    const std::optional<Lifetime>& lifetime = allocation.time_steps.lifetimes[id];
    if (buffers[id].region == region::kArena && lifetime && lifetime->first <= time_step &&
        time_step <= lifetime->last)
      alive.push_back({region::kArena, allocation.offsets[id], buffers[id].bytes});
  }
  return alive;
}

Graph Builder::emit(const ScheduledModel& plan, ConstantPool& constants,
                    int64_t arena_start) const {
  Graph graph = plan.workload.graph;
  for (Value& value : graph.values) {
    if (value.arena_offset) *value.arena_offset += arena_start;
  }
  const ConstantPool::Moves moves = constants.add(plan.workload.buffers, plan.allocation, target_);
  constants.slicings.insert(plan.slicings.begin(), plan.slicings.end());
  constants.bind(graph);
  const int64_t arena_bytes = arena_start + plan.bytes(region::kArena);
  const int64_t fast_scratch_bytes = plan.bytes(region::kFastScratch) * costs_.stages();
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    Node& node = graph.nodes[index];
    if (!node.as<Delegate>()) continue;
    Program program = plan.workload.steps[index].program;
    if (is_isolated_call(node)) {
      Bytes own = ConstantPool::extract(program, plan.workload.buffers, plan.allocation);
      const TensorType type{DType::U8, {std::ssize(own)}};
      node.inputs[ops::npu_operand::kConstants] =
          graph.add_constant("constants", Tensor::from_bytes(type, std::move(own)));
    } else {
      ConstantPool::relocate(program, moves);
    }
    move_arena(program, arena_start);
    if (options_.force_barriers) serialise(program);
    encode_call(graph, node, program, target_);

    const auto operand = [&](int position) -> Value& {
      return graph.values[node.inputs[position]];
    };
    operand(ops::npu_operand::kArena).type.shape = {arena_bytes};
    operand(ops::npu_operand::kFastScratch).type.shape = {fast_scratch_bytes};
    operand(ops::npu_operand::kArena).arena_offset = 0;
    // The driver moves the fast scratch to its fast memory, so it takes no room of its own here.
    // Without such memory it would lie over the tensors, so it gets an address that the driver then
    // refuses, as not aligned.
    if (deployment_.traits.overlays_fast_scratch)
      operand(ops::npu_operand::kFastScratch).arena_offset =
          fast_scratch_bytes > 0 ? kAlignment / 2 : 0;
  }
  return graph;
}

std::vector<Point> Builder::curve() {
  constexpr int kSteps = 10;
  const int64_t least = smallest().figures.sram_bytes;
  std::vector<Point> points;
  for (int step = 0; step <= kSteps; ++step) {
    Point point{options_.sram_bytes || !target_.sram().shared ? sram_cap_ : std::nullopt,
                with_interpreter(fastest_)};
    if (step < kSteps) {
      // Most is gained near the small end.
      point.cap = reserved(least + (fastest_.sram_bytes - least) * step * step / (kSteps * kSteps));
      const std::variant<ScheduledModel, Shortfall> found = fastest(tensor_cap(point.cap));
      if (!std::holds_alternative<ScheduledModel>(found)) continue;
      point.figures = with_interpreter(std::get<ScheduledModel>(found).figures);
    }
    if (!points.empty() && point.figures.cycles >= points.back().figures.cycles) continue;
    while (!points.empty() && points.back().figures.sram_bytes >= point.figures.sram_bytes)
      points.pop_back();
    points.push_back(point);
  }
  return points;
}

}  // namespace tg::compiler
