#pragma once

#include "npu/timing/model.hpp"
#include "profile/summary.hpp"
#include "runtime/npu_call.hpp"

// Where a model's time and bytes go. Times are cycles of Target::clock_hz().
namespace tg::profile {

enum class Processor : uint8_t { Npu, Cpu, CallOverhead };

struct Layer {
  std::string name;
  std::string op;
  std::string output;
  Processor device = Processor::Npu;
  std::string reason;  ///< Why the layer is on the CPU.
  bool is_layout_copy = false;
  const Node* node = nullptr;  ///< Only layers off the NPU have a node and a start.
  double start = 0;
  double cycles = 0;
  double macs = 0;
  double host_bytes = 0;
  // The fields from here on are set only for layers on the NPU.
  int64_t kernels = 0;
  double peak_cycles = 0;   ///< The time of its MACs at the NPU's peak for their type.
  double array_cycles = 0;  ///< The time that MAC arrays work for it, summed over the cores.
  timing::Breakdown spent;
  std::array<double, timing::kMaxMemories> bytes{};  ///< The bytes on each memory's bus.

  /// Adds the costs of another layer on the NPU.
  void add(const Layer& other);
  double total_bytes() const;
  /// Gives the layer's MACs over those that the NPU could have done in its time.
  double utilisation() const;
  /// Names what limits the layer, such as "mac_array" or "cpu".
  std::string_view bound() const;
};

/// One Delegate node.
struct Call {
  const Node* node = nullptr;
  Program program;
  timing::Timeline timeline;
  double start = 0;
  int64_t first = 0;          ///< Instructions are numbered on through all calls.
  std::vector<int> layer_of;  ///< For each instruction, an index into Profile::layers.
};

/// Which of an If's branches a profile has.
enum class Branches : uint8_t {
  Slower,
  Both,
  /// The graph is itself a branch, with its own branches inlined. Only its time is of interest.
  Within,
};

/// A profile points into its package, which must outlive it.
struct Profile {
  Profile(std::string path, const Package& opened, Checks checks,
          Branches branches = Branches::Slower);

  std::string file;
  /// If the graph has an If, this holds the result of with_branches_inline(), and `package` refers
  /// to it.
  std::shared_ptr<const Package> inlined;
  const Package& package;
  std::optional<timing::Model> model;  ///< There is a timing model if the target has an NPU.
  MemoryUse memory;
  std::vector<Layer> layers;
  std::vector<Call> calls;
  double cycles = 0;
  Layer npu;  ///< The sum of the layers on the NPU.
  /// The cycles from one result to the next when inputs never run out. They equal `cycles` unless
  /// the calls are the stages of a pipeline.
  double interval = 0;

  const Target& target() const { return package.target; }
  /// A target without an NPU has no memories.
  std::span<const Memory> memories() const;
  int64_t instruction_count() const;
  int64_t count_on(Processor device) const;
  double cycles_on(Processor device) const;
  double external_bytes() const;
  double milliseconds(double of_cycles) const { return of_cycles / target().clock_hz() * 1e3; }
  double per_second() const { return interval > 0 ? target().clock_hz() / interval : 0; }
  /// Names what limits the whole model: a unit of the NPU, "hand_over" or "cpu".
  std::string_view bound() const;
  /// The highest utilisation that the memories' rates allow for a layer's bytes.
  double roofline(const Layer& layer) const;
  /// The bytes that were asked for, over those that the memory could have given in the same time.
  double burst_efficiency(int in_memory, const timing::Traffic& traffic) const;
  /// An NPU without a performance monitor has no counters.
  std::vector<timing::Counter> counters() const;
};

/// Gives 0 if `whole` is 0.
inline double ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

/// Names the unit that does an instruction's main work, such as "mac_array".
std::string_view unit_of(const Instruction& instruction);

}  // namespace tg::profile
