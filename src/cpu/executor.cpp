#include "cpu/executor.hpp"

#include <algorithm>
#include <chrono>

#include "base/arena.hpp"
#include "base/error.hpp"
#include "base/text.hpp"
#include "cpu/stages.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/ops/trim.hpp"

namespace tg::cpu {
namespace {

/// A board's memory does not start out as zeros either.
constexpr uint8_t kUnwritten = 0xA5;

bool is_state(const Node& node) {
  return node.as<ops::Scratch>() && node.as<ops::Scratch>()->is_state;
}

/// By value, the last stage that touches it; past the end for outputs and state.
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

}  // namespace

Executor::Executor(Graph graph, ThreadPool& pool, const StepProvider& provider, Plan plan,
                   const kernels::KernelTable& table)
    : graph_(std::move(graph)),
      workers_(std::make_unique<kernels::Workers>(pool)),
      stages_(plan_stages(graph_, plan, provider, *workers_, table)),
      dead_after_(stages_.size()),
      memory_(graph_.values.size()),
      is_in_arena_(graph_.values.size()) {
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
  std::vector<Lifetime> items;
  std::map<ValueId, size_t> item_of;
  for (int64_t index = 0; index < std::ssize(stages_); ++index) {
    Stage& stage = stages_[index];
    operands_.reserve(stage.node.inputs.size() + stage.node.outputs.size());
    stage.is_view = stage.is_view && item_of.contains(stage.node.inputs[0]) &&
                    !is_in_arena_[stage.node.outputs[0]];
    for (const ValueId id : stage.node.outputs) {
      if (is_in_arena_[id] || item_of.contains(id)) continue;
      if (!stage.step || stage.is_foreign) {
        if (last[id] < std::ssize(stages_)) dead_after_[last[id]].push_back(id);
        continue;
      }
      if (!stage.is_view) items.push_back({graph_.type(id).bytes(), index, index});
      const size_t item = stage.is_view ? item_of[stage.node.inputs[0]] : items.size() - 1;
      items[item].last = std::max(items[item].last, last[id]);
      item_of[id] = item;
    }
  }
  const ArenaPlan plan = plan_arena(items, {}, kCacheLine, INT64_MAX);
  arena_ = AlignedBytes(plan.bytes);
  for (const auto& [id, item] : item_of) {
    memory_[id] = std::span(arena_.data() + plan.offsets[item], items[item].bytes);
    is_in_arena_[id] = true;
  }
}

std::vector<Tensor> Executor::run(Tensors inputs, const Observer& observer) {
  TG_ASSERT(inputs.size() == graph_.inputs.size());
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
    finish_stage(index);
  }
  has_run_ = true;
  std::vector<Tensor> outputs;
  for (const ValueId id : graph_.outputs)
    outputs.push_back(trimmed_.contains(id) ? trimmed_.at(id) : tensor(id));
  return outputs;
}

void Executor::run_into(Buffers inputs, Buffers outputs, std::span<double> seconds) {
  using Clock = std::chrono::steady_clock;
  TG_ASSERT(inputs.size() == graph_.inputs.size() && outputs.size() == graph_.outputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) take_input(graph_.inputs[i], inputs[i]);
  for (size_t index = 0; index < stages_.size(); ++index) {
    const Clock::time_point start = seconds.empty() ? Clock::time_point() : Clock::now();
    run_stage(index);
    finish_stage(index);
    if (!seconds.empty())
      seconds[index] = std::chrono::duration<double>(Clock::now() - start).count();
  }
  has_run_ = true;
  for (size_t i = 0; i < outputs.size(); ++i) {
    TG_ASSERT(outputs[i].size() == memory_[graph_.outputs[i]].size());
    std::ranges::copy(memory_[graph_.outputs[i]], outputs[i].begin());
  }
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
  if (stage.is_view) return;
  if (stage.step) {
    operands_.clear();
    for (const ValueId id : node.inputs) operands_.push_back(memory_[id]);
    for (const ValueId id : node.outputs) {
      // Fresh memory, since the caller may still hold the last run's results.
      if (!is_in_arena_[id]) assign(id, Tensor::zeros(graph_.type(id)));
      operands_.push_back(memory_[id]);
    }
    const Buffers all = operands_;
    return in_context(
        [&] { return describe(node); },
        [&] { stage.step(all.first(node.inputs.size()), all.last(node.outputs.size())); });
  }
  if (keeps_state_ && has_run_ && is_state(node)) {
    // A copy, for the same reason.
    if (const ValueId id = node.outputs[0]; storage_[id])
      assign(id, Tensor::from_bytes(graph_.type(id), *storage_[id]));
    return;
  }
  std::vector<Tensor> inputs;
  for (const ValueId id : node.inputs) inputs.push_back(tensor(id));
  if (const auto* trim = node.as<ops::Trim>())
    trimmed_[node.outputs[0]] = trim->trimmed(inputs[0], inputs[1].ints()[0]);
  const std::vector<Tensor> outputs = evaluate(graph_, node, inputs);
  for (size_t i = 0; i < outputs.size(); ++i) assign(node.outputs[i], outputs[i]);
}

void Executor::finish_stage(size_t index) {
  for (const ValueId id : dead_after_[index]) storage_[id].reset();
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
