#include "base/error.hpp"
#include "compiler/workload.hpp"
#include "graph/ops/delegate.hpp"
#include "npu/program/text.hpp"

namespace tg::compiler {
namespace {

class WorkloadVerifier {
 public:
  explicit WorkloadVerifier(const Workload& workload)
      : workload_(workload), is_written_(workload.buffers.end()) {}

  void run() {
    const auto& [graph, buffers, steps] = workload_;
    if (steps.size() != graph.nodes.size()) bad_input("it needs a step for each node");
    const std::vector<bool> planned = arena_values(graph);
    for (ValueId id = 0; id < std::ssize(planned); ++id) {
      if (planned[id] && buffer(buffers.holding(id)).bytes < graph.type(id).bytes())
        bad_input("buffer %{} is smaller than its value", buffers.holding(id));
    }
    for (size_t index = 0; index < steps.size(); ++index) {
      if (!steps[index].tasks.empty() && !graph.nodes[index].as<ops::Delegate>())
        bad_input("{} has tasks, but runs on the host", describe(graph.nodes[index]));
      for (const Task& task : steps[index].tasks)
        in_context([&] { return tg::to_text(task.instruction); }, [&] { check(task); });
    }
  }

 private:
  const Buffer& buffer(BufferId id) const {
    if (id < kFirstBuffer || id >= workload_.buffers.end()) bad_input("there is no buffer %{}", id);
    return workload_.buffers[id];
  }

  const Buffer& holder_of(const FeatureMap& map) const {
    const Buffer& holder = buffer(map.region);
    for (const ByteRange& range : map.tile_ranges()) {
      if (range.size > 0 && (range.offset < 0 || range.end() > holder.bytes))
        bad_input("it reaches outside the {} bytes of buffer %{}", holder.bytes, map.region);
    }
    return holder;
  }

  void check(const Task& task) {
    if (!task.instruction.kernel()) bad_input("a task must be a kernel");
    for (const FeatureMap* map : input_maps(task.instruction)) {
      if (holder_of(*map).role == Buffer::Role::Internal && !is_written_[map->region])
        bad_input("it reads buffer %{}, which nothing has written", map->region);
    }
    if (holder_of(task.output()).contents) bad_input("it writes to a constant");
    is_written_[task.output().region] = true;
    for (const std::optional<BufferId>& id : {task.table, task.encoded}) {
      if (id && !buffer(*id).contents) bad_input("buffer %{} is no constant", *id);
    }
    if (task.staging && buffer(*task.staging).role != Buffer::Role::Staging)
      bad_input("buffer %{} is not for staging", *task.staging);
    const auto* matrix = task.instruction.as<Matrix>();
    if (matrix && matrix->has_weights() && !task.weights && matrix->weights.empty())
      bad_input("it has no weights");
  }

  const Workload& workload_;
  std::vector<bool> is_written_;
};

}  // namespace

void verify(const Workload& workload) { WorkloadVerifier(workload).run(); }

}  // namespace tg::compiler
