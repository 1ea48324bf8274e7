#pragma once

#include <algorithm>
#include <map>
#include <memory>

#include "base/arena.hpp"
#include "compiler/options.hpp"
#include "graph/graph.hpp"
#include "npu/instruction_set.hpp"

// The compiler's form between the Graph and the Program: instructions over buffers that have no
// address yet. Until placement, each buffer is a region of its own, numbered from kFirstBuffer.
namespace tg::compiler {

using BufferId = int;
inline constexpr BufferId kFirstBuffer = region::kLocal + 1;

/// The alignment of every buffer. NHCWB16, transfers and weight streams all need it.
inline constexpr int64_t kAlignment = 16;

struct Buffer {
  enum class Role : uint8_t {
    Internal,  ///< Only the NPU touches it, so it may have any layout and lie in any memory.
    Shared,    ///< The CPU touches it too.
    Weights,   ///< Kernels write it, and convolutions read it as their encoded weights.
    Staging,   ///< A fast copy of constants.
    Constant,
    State,  ///< It lasts from one inference to the next, and is written after it has been read.
  };

  std::string name;
  Role role = Role::Internal;
  int64_t bytes = 0;
  DType type = DType::U8;
  Extent frame;  ///< The shape in which it was made, leading axes folded into the height.
  std::shared_ptr<const Bytes> contents;  ///< Only a constant has contents.
  int region = region::kArena;            ///< Where it will lie.
  bool is_fetched = false;                ///< A copy of an input, which is of use only in SRAM.

  static Buffer for_tensor(std::string name, const TensorType& type);

  bool may_lie_anywhere() const { return role == Role::Internal || role == Role::Weights; }
  int64_t row_bytes() const { return bytes / std::max<int64_t>(frame.height, 1); }
};

class Buffers {
 public:
  BufferId push(Buffer buffer);
  BufferId add(std::string name, const TensorType& type);
  /// Equal contents give the same buffer.
  BufferId add_constant(std::string name, Bytes contents);
  BufferId add_constant(std::string name, std::shared_ptr<const Bytes> contents);
  BufferId add_staging(std::string name, int64_t bytes, int region);
  /// Cuts a buffer's rows into `count` equal buffers, of which it becomes the first.
  std::vector<BufferId> divide(BufferId id, int64_t count);

  /// The buffer that holds a value, made at first use.
  BufferId of(const Graph& graph, ValueId value);
  void alias(ValueId value, BufferId buffer) { by_value_[value] = buffer; }
  /// For a value that has none, this gives a number that is no buffer's.
  BufferId holding(ValueId value) const {
    return by_value_.contains(value) ? by_value_.at(value) : 0;
  }

  Buffer& operator[](BufferId id) { return all_[id - kFirstBuffer]; }
  const Buffer& operator[](BufferId id) const { return all_[id - kFirstBuffer]; }
  BufferId end() const { return kFirstBuffer + static_cast<int>(all_.size()); }

 private:
  std::vector<Buffer> all_;
  std::map<ValueId, BufferId> by_value_;
  std::map<std::string_view, BufferId> by_contents_;
};

/// One image of a batch.
struct Image {
  int64_t index = 0;
  int64_t count = 1;

  bool operator==(const Image&) const = default;
};

/// Which of the tasks that apply the same weights a task is, or is a part of. They are those of a
/// batch's images, or of a recurrent layer's steps.
struct Repetition {
  int64_t index = 0;
  int64_t count = 1;
};

/// Along what a kernel is dealt out to the cores.
enum class Cut : uint8_t { None, Rows, Columns, Channels };

/// A kernel with its constants.
struct Task {
  Instruction instruction;
  std::shared_ptr<const Weights> weights;  ///< Until they are encoded.
  std::optional<BufferId> table;
  Image image;  ///< The image that it works on, if it works on only one of several.
  Split split = Split::Auto;
  Repetition repetition;

  // Set by scheduling.
  Cut cut = Cut::None;
  int64_t weight_reads = 0;         ///< How often all its cores together go through its weights.
  std::optional<BufferId> encoded;  ///< The weights, as a constant.
  std::optional<BufferId> staging;  ///< The copy of `encoded` that the kernel reads, if any.
  double cycles = 0;                ///< Both counts of cycles are estimates.
  double sram_cycles = 0;

  const FeatureMap& output() const { return instruction.kernel()->output; }
  /// From `encoded`, or else from a copy of it.
  void read_weights_from(BufferId buffer);
};

/// One node of the board's graph. Lowering gives a Delegate tasks, scheduling cuts them up and
/// orders the pieces, and with their transfers they become its program.
struct Step {
  std::vector<Task> tasks;
  Program program;
  std::optional<int> core;  ///< If it is a stage of a pipeline.
};

/// The choices that are made in lowering, and so for a whole Workload.
struct Style {
  bool is_frugal = false;  ///< No temporary is made just for speed.
  bool by_image = false;   ///< A batch goes through runs of layers one image at a time.

  auto operator<=>(const Style&) const = default;
};

struct Workload {
  Graph graph;  ///< CPU operators and Delegate nodes.
  Buffers buffers;
  std::vector<Step> steps;  ///< By node.
};

/// Sets each task's repetition.
void count_repetitions(Workload& workload);
bool repeats_weights(const Workload& workload);

/// Refuses a task that reaches outside its buffers, writes a constant, reads what nothing has
/// written, or lacks its weights.
void verify(const Workload& workload);

/// Whether, at that level, the tensors between `first` and the task `distance` after it may stay in
/// SRAM.
bool may_join(Fuse fuse, const Task& first, const Task& last, int64_t distance);

/// The indexed transfer that a task of Matrix::Kind::Gather or Scatter runs as; nothing for any
/// other.
std::optional<Transfer> as_transfer(const Instruction& task);

/// The streams of weights and of scales that an instruction reads.
std::vector<ByteRange*> streams_of(Instruction& instruction);

/// Those streams, or the ranges that a transfer touches: all addresses but those of feature maps.
std::vector<ByteRange*> ranges_of(Instruction& instruction);

/// Where `map` starts, if it is a box within a dense tensor of shape `frame` and of its own type.
std::optional<Extent> box_origin(const FeatureMap& map, const Extent& frame);

/// By value: whether it lies in the arena. The NPU's scratch memory is the arena, and the
/// interpreter keeps state elsewhere unless the NPU takes it. Beside isolated calls it keeps all
/// but their operands elsewhere.
std::vector<bool> arena_values(const Graph& graph);

/// A workload's time. Each task is a time step; so are the start, the end and, before its tasks,
/// each node.
struct TimeSteps {
  explicit TimeSteps(const Workload& workload);

  std::vector<const Task*> tasks;                  ///< The task of each time step, or null.
  std::vector<int64_t> of_step;                    ///< The time step of each step's first task.
  std::vector<std::optional<Lifetime>> lifetimes;  ///< By buffer; absent if nothing touches it.

  int64_t count() const { return std::ssize(tasks); }
};

}  // namespace tg::compiler
