#pragma once

#include "compiler/memory/place.hpp"
#include "compiler/schedule/variant.hpp"

namespace tg::compiler {

/// A workload whose programs are complete.
struct ScheduledModel {
  Workload workload;
  Allocation allocation;
  Style style;          ///< The style of the lowering that it came from.
  double price = 0;     ///< The price of commands that it was searched with.
  double estimate = 0;  ///< The cycles that the search expected.
  Figures figures;
  Slicings slicings;  ///< Only a plan that is handed out has them.
  double npu_cycles = 0;
  int64_t command_bytes = 0;
  /// For each candidate of its schedule, the simulated cycles from the end of the one before to its
  /// own. It is empty where cores work side by side.
  std::vector<double> durations;
  bool keeps_banks = true;  ///< Whether its tensors lie in the banks that they are pinned to.
  std::string text;         ///< The text of its tasks before they got addresses, if asked for.

  int64_t bytes(int region) const { return allocation.bytes(workload.buffers, region); }
  /// By how much spilled tensors overfill an arena that is not the SRAM.
  int64_t arena_excess(const Target& target) const;
};

/// What is done only for a plan that may be the result.
struct Finishing {
  std::span<const TensorPin> pins;
  std::optional<int64_t> cap;  ///< Buffers may move anywhere below it to change their banks.
  bool assigns_banks = false;
  bool keeps_text = false;
};

/// Cuts, packs and simulates a schedule that was found on these terms. The plan takes their SRAM,
/// or more if its buffers do not pack into that.
ScheduledModel realise(const Variant& variant, const Schedule& schedule, const Terms& terms,
                       Costs& costs, const Finishing& finishing = {});

}  // namespace tg::compiler
