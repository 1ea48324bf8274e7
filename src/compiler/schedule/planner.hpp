#pragma once

#include <functional>

#include "compiler/memory/place.hpp"

namespace tg::compiler {

/// A workload whose programs are complete.
struct ScheduledModel {
  Workload workload;
  Allocation allocation;
  Style style;       ///< The style of the lowering that it came from.
  double price = 0;  ///< The price of commands that it was searched with.
  Figures figures;
  bool keeps_banks = true;  ///< Whether its tensors lie in the banks that they are pinned to.
  std::string text;  ///< The text of its tasks before they got addresses, if Planner::keeps_text.

  int64_t bytes(int region) const { return allocation.bytes(workload.buffers, region); }
  /// By how much spilled tensors overfill an arena that is not the SRAM.
  int64_t arena_excess(const Target& target) const;
};

/// Searches plans for one lowered model. Estimates pick a few, and the timing model's simulation
/// decides among them.
class Planner {
 public:
  /// Gives the model's tasks.
  using Lower = std::function<const Workload&(Style)>;

  Planner(Lower lower, Costs& costs, const Techniques& techniques,
          std::span<const TensorPin> pins = {});
  ~Planner();

  bool keeps_text = false;

  /// The fastest plan within `cap`; of nearly equal ones the smallest. Nothing if the cap is below
  /// the size of smallest(). A `price` in cycles for each byte of commands gives a smaller file.
  std::optional<ScheduledModel> fastest(std::optional<int64_t> cap, double price = 0);
  /// The smallest plan that takes at most `most_cycles` and that `fits`, as `known` does.
  ScheduledModel leanest(ScheduledModel known, double most_cycles,
                         const std::function<bool(const ScheduledModel&)>& fits);
  /// No other function here gives a smaller plan, and its size works as a cap.
  const ScheduledModel& smallest();

 private:
  struct Variant;
  struct Attempt;

  const Variant& variant(Style style, int64_t largest_in_sram);
  /// The values of Style::by_image that are worth a search.
  std::vector<bool> image_orders();
  std::vector<const Variant*> variants(std::optional<int64_t> cap, bool by_image);
  /// By estimate, with every tensor in SRAM.
  int64_t least_bytes();
  /// The fastest attempt on a variant, and the leanest like it; nothing if the cap is too low.
  std::optional<std::pair<Attempt, Attempt>> sweep(const Variant& variant,
                                                   std::optional<int64_t> cap, double price) const;
  std::vector<Attempt> attempts(std::optional<int64_t> cap, double price, bool by_image);
  std::vector<Attempt> attempts(std::optional<int64_t> cap, double price);
  Allocation pack(const TiledWorkload& schedule, int64_t enough, int64_t room) const;
  std::optional<ScheduledModel> realise(const Variant& variant, Terms terms,
                                        std::optional<int64_t> cap, bool assigns_banks = false);
  /// The plan of the leanest schedules, which is a quick bound on smallest().
  const ScheduledModel& frugal();
  /// Whether so many bytes are fewer than smallest() takes, which it finds only if they could be.
  bool is_below_least(int64_t bytes);
  /// As realise(), but nothing for a plan that by luck packs below smallest().
  std::optional<ScheduledModel> reach(const Attempt& attempt, std::optional<int64_t> cap,
                                      bool assigns_banks = false);
  /// From a schedule with its transfers.
  ScheduledModel finish(TiledWorkload schedule, Allocation allocation) const;

  Lower lower_;
  Costs& costs_;
  Techniques techniques_;
  std::span<const TensorPin> pins_;
  std::map<std::pair<Style, int64_t>, std::unique_ptr<Variant>> variants_;
  std::optional<ScheduledModel> frugal_;
  std::optional<ScheduledModel> smallest_;
};

}  // namespace tg::compiler
