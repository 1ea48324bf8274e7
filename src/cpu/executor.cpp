#include "cpu/executor.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

#include "base/arena.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "cpu/stages.hpp"
#include "graph/ops/rules.hpp"
#include "graph/state.hpp"

namespace tg::cpu {
namespace {

/// A board's memory does not start out as zeros either.
constexpr uint8_t kUnwritten = 0xA5;

/// Gives the last stage that touches each value. For outputs and state that is past the end.
std::vector<int64_t> last_uses(const Graph& graph, const std::vector<Stage>& stages) {
  std::vector<int64_t> last(graph.values.size());
  for (int64_t index = 0; index < std::ssize(stages); ++index) {
    const Node& node = stages[index].node;
    for (const ValueId id : node.inputs) last[id] = std::max(last[id], index);
    for (const ValueId id : node.outputs) last[id] = is_state(node) ? std::ssize(stages) : index;
  }
  for (const ValueId id : graph.outputs) last[id] = std::ssize(stages);
  return last;
}

void check_specialised(const Value& input, ByteSpan given) {
  if (!input.required || std::ranges::equal(*input.required, given)) return;
  const auto text = [&](ByteSpan bytes) {
    std::vector<std::string> numbers;
    for (const double number :
         Tensor::from_bytes(input.type, {bytes.begin(), bytes.end()}).doubles())
      numbers.push_back(fmt::format("{}", number));
    return join(numbers, ", ");
  };
  bad_input(
      "input {} is [{}], but it decides shapes, and the model was specialised on [{}]; start again "
      "from the source model for other values",
      quote(input.name), text(given), text(*input.required));
}

std::vector<double> node_costs(const Graph& graph, const Watcher* watcher) {
  std::vector<double> costs;
  for (const Node& node : graph.nodes) costs.push_back(watcher ? watcher->cost(graph, node) : 0);
  return costs;
}

/// Deals the nodes out to the stages, evenly and in order.
std::vector<double> stage_costs(const std::vector<double>& by_node, size_t stages) {
  std::vector<double> costs(stages);
  for (size_t i = 0; i < by_node.size() && stages > 0; ++i)
    costs[i * stages / by_node.size()] += by_node[i];
  return costs;
}

/// State that is an executor's own lies in its arena, which no other may then write.
std::shared_ptr<Workspace> workspace_for(const Graph& graph, std::shared_ptr<Workspace> offered) {
  if (offered->shares_state || !has_state(graph)) return offered;
  return std::make_shared<Workspace>(offered->workers.pool());
}

}  // namespace

Executor::Executor(Graph graph, std::shared_ptr<Workspace> workspace, const StepProvider& provider,
                   Fusion plan, const kernels::KernelTable& table, Watcher* watcher)
    : graph_(std::move(graph)),
      workspace_(workspace_for(graph_, std::move(workspace))),
      watcher_(watcher),
      costs_(node_costs(graph_, watcher)),
      stages_(plan_stages(graph_, plan, provider, workspace_->workers, table, watcher)),
      memory_(graph_.values.size()),
      is_in_arena_(graph_.values.size()) {
  costs_ = stage_costs(costs_, stages_.size());
  int64_t board_bytes = 0;
  for (const Value& value : graph_.values) {
    if (value.arena_offset && !value.is_constant())
      board_bytes = std::max(board_bytes, *value.arena_offset + value.type.bytes());
  }
  board_arena_.assign(board_bytes, kUnwritten);
  for (size_t id = 0; id < graph_.values.size(); ++id) {
    const Value& value = graph_.values[id];
    storage_.push_back(value.data);
    if (value.is_constant()) {
      memory_[id] = *value.data;
    } else if (value.arena_offset) {
      memory_[id] = std::span(board_arena_).subspan(*value.arena_offset, value.type.bytes());
      is_in_arena_[id] = true;
    }
  }
  plan_arenas();
}

void Executor::plan_arenas() {
  const std::vector<int64_t> last = last_uses(graph_, stages_);
  const std::vector<bool> holds_state = state_values(graph_);
  std::vector<Lifetime> items;
  std::map<ValueId, size_t> item_of;
  for (int64_t index = 0; index < std::ssize(stages_); ++index) {
    Stage& stage = stages_[index];
    operands_.reserve(stage.node.inputs.size() + stage.node.outputs.size());
    stage.is_view = stage.is_view && item_of.contains(stage.node.inputs[0]) &&
                    !holds_state[stage.node.inputs[0]] && !is_in_arena_[stage.node.outputs[0]];
    if (const auto* trim = stage.node.as<ops::Trim>())
      trimmed_[stage.node.outputs[0]] = {trim->axis};
    for (const ValueId id : stage.node.outputs) {
      if (is_in_arena_[id] || item_of.contains(id)) continue;
      if (holds_state[id] && workspace_->shares_state) {
        const Value& value = graph_.values[id];
        const SparseBytes& state =
            workspace_->states.try_emplace(value.name + describe(value.type), value.type.bytes())
                .first->second;
        memory_[id] = std::span(state.data(), state.size());
        is_in_arena_[id] = true;
        continue;
      }
      if (!stage.is_view)
        items.push_back({graph_.type(id).bytes(), holds_state[id] ? 0 : index, index});
      const size_t item = stage.is_view ? item_of[stage.node.inputs[0]] : items.size() - 1;
      items[item].last = std::max(items[item].last, last[id]);
      item_of[id] = item;
    }
  }
  const ArenaPlan plan = plan_arena(items, {}, kCacheLine, INT64_MAX);
  arena_bytes_ = plan.bytes;
  AlignedBytes& arena = workspace_->arena;
  // A length that grows call by call must not allocate each time.
  if (!arena.data() || arena.size() < plan.bytes)
    arena = AlignedBytes(std::max(plan.bytes, arena.size() + arena.size() / 4));
  for (const auto& [id, item] : item_of) {
    offsets_.emplace_back(id, plan.offsets[item]);
    is_in_arena_[id] = true;
  }
  follow_arena();
}

/// Another executor may have made the arena grow.
void Executor::follow_arena() {
  uint8_t* start = workspace_->arena.data();
  if (std::exchange(arena_, start) == start) return;
  for (const auto& [id, offset] : offsets_)
    memory_[id] = std::span(start + offset, graph_.type(id).bytes());
}

std::vector<Tensor> Executor::run(Tensors inputs, const Observer& observer) {
  TG_ASSERT(inputs.size() == graph_.inputs.size());
  follow_arena();
  const auto show = [&](const std::vector<ValueId>& ids) {
    if (!observer) return;
    for (const ValueId id : ids) observer(id, tensor(id));
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    check_specialised(graph_.values[graph_.inputs[i]], inputs[i].bytes());
    assign(graph_.inputs[i], inputs[i]);
  }
  show(graph_.inputs);
  for (size_t index = 0; index < stages_.size(); ++index) {
    run_stage(index);
    show(stages_[index].node.outputs);
  }
  has_run_ = true;
  std::vector<Tensor> outputs;
  for (const ValueId id : graph_.outputs) {
    Tensor& output = outputs.emplace_back(tensor(id));
    const auto trim = trimmed_.find(id);
    if (trim == trimmed_.end()) continue;
    output.storage->resize(trim->second.pack(output.type, *output.storage));
    output.type.shape[trim->second.axis] = trim->second.count;
  }
  return outputs;
}

bool Executor::run_into(Buffers inputs, Buffers outputs, std::span<double> seconds) {
  using Clock = std::chrono::steady_clock;
  TG_ASSERT(inputs.size() == graph_.inputs.size() && outputs.size() == graph_.outputs.size());
  follow_arena();
  for (size_t i = 0; i < inputs.size(); ++i) take_input(graph_.inputs[i], inputs[i]);
  for (size_t index = 0; index < stages_.size(); ++index) {
    if (watcher_ && !watcher_->allows_stage(costs_[index])) return false;
    const Clock::time_point start = seconds.empty() ? Clock::time_point() : Clock::now();
    run_stage(index);
    if (!seconds.empty())
      seconds[index] = std::chrono::duration<double>(Clock::now() - start).count();
  }
  if (watcher_ && !watcher_->allows_stage(0)) return false;
  has_run_ = true;
  for (size_t i = 0; i < outputs.size(); ++i) {
    TG_ASSERT(outputs[i].size() == memory_[graph_.outputs[i]].size());
    std::ranges::copy(memory_[graph_.outputs[i]], outputs[i].begin());
  }
  return true;
}

const ops::Trimmed* Executor::trimmed(size_t output) const {
  const auto found = trimmed_.find(graph_.outputs[output]);
  return found == trimmed_.end() ? nullptr : &found->second;
}

void Executor::take_input(ValueId id, std::span<uint8_t> bytes) {
  TG_ASSERT(std::ssize(bytes) == graph_.type(id).bytes());
  check_specialised(graph_.values[id], bytes);
  if (is_in_arena_[id]) {
    std::ranges::copy(bytes, memory_[id].begin());
  } else {
    storage_[id].reset();
    memory_[id] = bytes;
  }
}

void Executor::run_stage(size_t index) {
  const Stage& stage = stages_[index];
  const Node& node = stage.node;
  const bool keeps_state = (keeps_state_ && has_run_) || workspace_->shares_state;
  if (stage.is_view || (keeps_state && stage.is_state)) return;
  operands_.clear();
  for (const ValueId id : node.inputs) operands_.push_back(memory_[id]);
  for (const ValueId id : node.outputs) {
    // What a device's step leaves unwritten must not depend on what lay there before.
    if (stage.is_foreign && !graph_.values[id].arena_offset) std::ranges::fill(memory_[id], 0);
    operands_.push_back(memory_[id]);
  }
  const Buffers all = operands_;
  in_context([&] { return describe(node); },
             [&] {
               stage.step(all.first(node.inputs.size()), all.last(node.outputs.size()));
               if (stage.is_reference && node.as<ops::Trim>()) note_count(node);
             });
}

void Executor::note_count(const Node& trim) {
  ops::Trimmed& part = trimmed_.at(trim.outputs[0]);
  part.count = load_integer(graph_.type(trim.inputs[1]).dtype, memory_[trim.inputs[1]].data());
  ops::expect_range("count", part.count, 0, graph_.type(trim.inputs[0]).shape[part.axis]);
}

Tensor Executor::tensor(ValueId id) const {
  if (storage_[id]) return {graph_.type(id), storage_[id]};
  return Tensor::from_bytes(graph_.type(id), {memory_[id].begin(), memory_[id].end()});
}

void Executor::assign(ValueId id, const Tensor& tensor) {
  TG_ASSERT(std::ssize(tensor.bytes()) == graph_.type(id).bytes());
  if (is_in_arena_[id]) {
    std::ranges::copy(tensor.bytes(), memory_[id].begin());
  } else {
    storage_[id] = tensor.storage;
    memory_[id] = *tensor.storage;
  }
}

}  // namespace tg::cpu
