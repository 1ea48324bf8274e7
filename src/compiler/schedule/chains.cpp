#include "compiler/schedule/chains.hpp"

#include <algorithm>
#include <utility>

#include "npu/program/chain.hpp"

namespace tg::compiler {
namespace {

/// Whether two maps name the same elements in the same order, whatever their zero points are.
bool coincide(FeatureMap one, const FeatureMap& other) {
  one.zero_point = other.zero_point;
  return one == other;
}

/// A chain that is being built.
class Chain {
 public:
  /// `uses` counts the maps onto each buffer.
  Chain(const Task& head, const std::vector<int64_t>& uses) : task(head), uses_(uses) {
    note(head.output());
  }

  /// Gives false if `next` takes no result of the chain, or takes one in another way than as it is.
  bool append(const Task& next) {
    const auto* vector = next.instruction.as<Vector>();
    if (!vector || vector->is_real() || vector->output.shape != task.output().shape ||
        vector->output.order != Order::Hwc || next.image != task.image ||
        (task.table && next.table))
      return false;
    Vector link = *vector;
    for (Vector::Operand& operand : link.operands) {
      if (operand.constant) continue;
      const auto result = std::ranges::find(results_, operand.map.region,
                                            [](const Result& one) { return one.map.region; });
      if (result == results_.end()) continue;
      if (!coincide(result->map, operand.map)) return false;
      --result->readers_left;
      operand.member = static_cast<int>(result - results_.begin());
      operand.map = {0, operand.map.type, Layout::Linear, {}, operand.map.zero_point};
    }
    if (std::ranges::none_of(link.operands, [](const auto& one) { return one.member.has_value(); }))
      return false;
    append_link(*task.instruction.kernel(), link);
    if (next.table) task.table = next.table;
    note(link.output);
    return true;
  }

  /// Whether nothing outside it touches the results between its members.
  bool is_closed() const {
    return std::all_of(results_.begin(), results_.end() - 1,
                       [](const Result& one) { return one.readers_left == 0; });
  }

  Task task;

 private:
  struct Result {
    FeatureMap map;
    int64_t readers_left;
  };

  void note(const FeatureMap& output) { results_.push_back({output, uses_[output.region] - 1}); }

  const std::vector<int64_t>& uses_;
  std::vector<Result> results_;  ///< By member.
};

bool can_start_chain(const Task& task) {
  const auto* matrix = task.instruction.as<Matrix>();
  return task.output().order == Order::Hwc && (!matrix || matrix->kind < Matrix::Kind::Load);
}

}  // namespace

void form_chains(Workload& workload, const Lowerer::Abilities& abilities, Fuse fuse) {
  std::vector<int64_t> uses(workload.buffers.end());
  for (Step& step : workload.steps) {
    for (Task& task : step.tasks) {
      for (const FeatureMap* map : maps_of(task.instruction)) ++uses[map->region];
    }
  }
  for (Step& step : workload.steps) {
    const std::vector<Task> tasks = std::exchange(step.tasks, {});
    for (int64_t first = 0, end = 1; first < std::ssize(tasks); first = end++) {
      Task& longest = step.tasks.emplace_back(tasks[first]);
      if (!can_start_chain(longest)) continue;
      Chain chain(longest, uses);
      for (int64_t next = first + 1;
           next <= first + abilities.most_links && next < std::ssize(tasks); ++next) {
        if (workload.buffers[chain.task.output().region].role != Buffer::Role::Internal ||
            !may_join(fuse, tasks[first], tasks[next], next - first) ||
            !chain.append(tasks[next]) ||
            std::ssize(input_maps(chain.task.instruction)) > abilities.most_chain_inputs)
          break;
        // State is the only buffer that a chain could both read and write.
        const BufferId output = chain.task.output().region;
        if (workload.buffers[output].role == Buffer::Role::State &&
            std::ranges::count(input_maps(chain.task.instruction), output, &FeatureMap::region) > 0)
          break;
        if (!chain.is_closed()) continue;
        longest = chain.task;
        end = next + 1;
      }
    }
  }
}

}  // namespace tg::compiler
