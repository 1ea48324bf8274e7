#pragma once

#include <variant>

#include "compiler/deployment.hpp"
#include "compiler/memory/constant_pool.hpp"
#include "compiler/partition/link.hpp"
#include "compiler/schedule/planner.hpp"

namespace tg::compiler {

/// A board's graph with its nodes assigned, and the plans that have been searched for it. Builders
/// for several caps or techniques share it. The constructor's arguments must outlive it.
class Assigned {
 public:
  Assigned(const Graph& graph, Reasons why, Costs& with, const Options& options);
  Assigned(const Assigned&) = delete;

  const Lowered& lowered(Style style);

  const Graph& board;
  const Reasons reasons;
  Costs& costs;
  std::vector<Partition> partitions;
  Planner planner;

 private:
  std::map<Style, Lowered> lowered_;
};

/// The plan for a board's graph with its nodes assigned, within the caps and for the goal of the
/// options. The constructor's arguments must outlive it.
class Builder {
 public:
  /// `interpreter_bytes` is for a graph with branches or within one, which cannot tell by itself.
  Builder(Assigned& assigned, const Options& options, std::optional<int64_t> interpreter_bytes);
  Builder(const Builder&) = delete;

  const Reasons& reasons() const { return assigned_.reasons; }
  const std::vector<Partition>& partitions() const { return assigned_.partitions; }
  int64_t calls() const { return std::ranges::count_if(partitions(), &Partition::is_delegated); }

  bool fits() const { return plan_.has_value(); }
  /// Whether it is better for the goal or, if neither fits, comes closer.
  bool beats(const Builder& other) const;

  // Unless it fits, these fault with the least size that would do and with what sets it.
  const ScheduledModel& plan() const;
  const Workload& tasks() { return assigned_.lowered(plan().style).workload; }
  /// By node of the board: see lower().
  const std::vector<std::string>& methods() { return assigned_.lowered(plan().style).methods; }
  /// The board's graph with its streams. Its constants are added to those given, and its tensors
  /// lie from `arena_start`.
  Graph emit(ConstantPool& constants, int64_t arena_start) const {
    return emit(plan(), constants, arena_start);
  }
  /// The parts of the arena, from its start, that are in use while that graph's CPU node runs.
  std::vector<ByteRange> alive_at(size_t node) const;
  /// The figures of the plan or, if none fits, of the smallest one, with all that is reserved in
  /// SRAM.
  Figures figures() { return with_interpreter(plan_ ? plan_->figures : smallest().figures); }
  /// From the smallest plan to the fastest under the cap.
  std::vector<Point> curve();

 private:
  struct Shortfall {
    bool is_of_sram = true;
    int64_t least_bytes = 0;
    std::string message;
  };

  ScheduledModel smallest() { return assigned_.planner.smallest(options_.techniques); }
  /// The SRAM that the firmware reserves for so many bytes of tensors.
  int64_t reserved(int64_t tensor_bytes) const;
  Figures with_interpreter(Figures figures) const;
  /// The cap on the tensors in SRAM that keeps all that is reserved within `bytes`.
  std::optional<int64_t> tensor_cap(std::optional<int64_t> bytes) const;
  /// The fastest plan under the caps of the options, or else under those of the target.
  std::variant<ScheduledModel, Shortfall> fastest();
  /// The fastest plan whose tensors in SRAM are within `cap`, and that keeps the other caps.
  std::variant<ScheduledModel, Shortfall> fastest(std::optional<int64_t> cap);
  std::variant<ScheduledModel, Shortfall> within_flash(const ScheduledModel& plan,
                                                       std::optional<int64_t> cap);
  Shortfall sram_shortfall(const ScheduledModel& smallest) const;
  bool fits_flash(const ScheduledModel& plan) const {
    return !flash_cap_ || file_bytes(plan) <= *flash_cap_;
  }
  bool fits_arena(const ScheduledModel& plan) const { return plan.arena_excess(target_) == 0; }
  Graph emit(const ScheduledModel& plan, ConstantPool& constants, int64_t arena_start) const;
  int64_t file_bytes(const ScheduledModel& plan) const;

  Assigned& assigned_;
  Costs& costs_;
  const Target& target_;
  const Deployment& deployment_;
  const Options& options_;
  std::optional<int64_t> sram_cap_;  ///< On all that is reserved.
  /// Set if the interpreter's own memory lies in the SRAM.
  std::optional<int64_t> interpreter_bytes_;
  std::optional<int64_t> flash_cap_;
  std::optional<ScheduledModel> plan_;
  Figures fastest_;  ///< Whatever the goal.
  Shortfall shortfall_;
};

}  // namespace tg::compiler
