#pragma once

#include <map>
#include <memory>

#include "cpu/step.hpp"
#include "graph/ops/trim.hpp"
#include "kernels/kernel_table.hpp"
#include "kernels/workers.hpp"

namespace tg::cpu {

/// Sees each input and each value that a stage gives.
using Observer = std::function<void(ValueId, const Tensor&)>;

/// The memory that executors share if they never run at the same time, as those of a model's
/// shapes do.
struct Workspace {
  /// `pool` must outlive the workspace. If it `shares_state`, state belongs to the workspace, by
  /// its name and type. It then starts as zero bytes, and is never reset.
  explicit Workspace(ThreadPool& pool, bool shares = false) : workers(pool), shares_state(shares) {}

  kernels::Workers workers;
  AlignedBytes arena;
  bool shares_state;
  std::map<std::string, SparseBytes> states;
};

/// Runs a verified graph. Values that have an arena offset share one arena just as on the board, so
/// a wrong memory plan gives wrong results here too. The other results of steps share an arena that
/// is planned here, and with a watcher, run_into() allocates nothing.
class Executor {
 public:
  /// Throws Unsupported, listing the nodes that nothing can run. `pool` and `watcher` must
  /// outlive the executor. `provider` is also asked for the nodes within If and Loop.
  Executor(Graph graph, ThreadPool& pool, const StepProvider& provider = {},
           Fusion plan = Fusion::On, const kernels::KernelTable& table = kernels::active_kernels(),
           Watcher* watcher = nullptr)
      : Executor(std::move(graph), std::make_shared<Workspace>(pool), provider, plan, table,
                 watcher) {}
  Executor(Graph graph, std::shared_ptr<Workspace> workspace, const StepProvider& provider = {},
           Fusion plan = Fusion::On, const kernels::KernelTable& table = kernels::active_kernels(),
           Watcher* watcher = nullptr);

  /// The graph lacks the weights that kernels have packed.
  const Graph& graph() const { return graph_; }
  const std::vector<Stage>& stages() const { return stages_; }
  int64_t arena_bytes() const { return std::ssize(board_arena_) + arena_bytes_; }

  /// Whether a run starts from the state that the last one left, instead of the initial state.
  void keep_state(bool keeps) { keeps_state_ = keeps; }

  /// `inputs` have the types of the graph's inputs, in their order. Values other than those that
  /// the model was specialised on are bad input. An output that comes from a Trim has its true
  /// size. An observer needs Fusion::Off.
  std::vector<Tensor> run(Tensors inputs, const Observer& observer = {});

  /// Runs on the caller's memory, where outputs have their full size. If `seconds` are given, they
  /// get the time of each stage. Returns false, with no output written, if the watcher has ended
  /// the run.
  bool run_into(Buffers inputs, Buffers outputs, std::span<double> seconds = {});

  /// Gives the valid part of the last run's output if that comes from a Trim, and else null.
  const ops::Trimmed* trimmed(size_t output) const;

 private:
  void plan_arenas();
  void follow_arena();
  void take_input(ValueId id, std::span<uint8_t> bytes);
  void run_stage(size_t index);
  void note_count(const Node& trim);
  Tensor tensor(ValueId id) const;
  void assign(ValueId id, const Tensor& tensor);

  Graph graph_;
  std::shared_ptr<Workspace> workspace_;
  Watcher* watcher_;
  std::vector<double> costs_;  ///< The cost of each stage, if there is a watcher.
  std::vector<Stage> stages_;
  // The memory of each value.
  std::vector<std::span<uint8_t>> memory_;
  std::vector<bool> is_in_arena_;
  /// The storage of the constants, and of the inputs of run().
  std::vector<std::shared_ptr<TensorBytes>> storage_;
  Bytes board_arena_;
  int64_t arena_bytes_ = 0;
  /// The values in the workspace's arena, with their offsets, and where that arena was last.
  std::vector<std::pair<ValueId, int64_t>> offsets_;
  const uint8_t* arena_ = nullptr;
  /// The running stage's inputs, and then its outputs.
  std::vector<std::span<uint8_t>> operands_;
  bool keeps_state_ = false;
  bool has_run_ = false;
  std::map<ValueId, ops::Trimmed> trimmed_;  ///< There is an entry for each Trim's result.
};

}  // namespace tg::cpu
