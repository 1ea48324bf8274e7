#include "compiler/schedule/variant.hpp"

#include <bit>
#include <set>

#include "compiler/memory/layout.hpp"
#include "compiler/schedule/batches.hpp"
#include "compiler/schedule/chains.hpp"
#include "compiler/schedule/copies.hpp"

namespace tg::compiler {
namespace {

/// Tells apart the workloads of one model. Lowerings number their buffers in different ways, so
/// those count in the order of their first use.
std::vector<int64_t> outline(Workload& workload) {
  std::map<BufferId, int64_t> numbers;
  std::vector<int64_t> all;
  for (Step& step : workload.steps) {
    for (Task& task : step.tasks) {
      all.push_back(std::bit_cast<intptr_t>(task.weights.get()));
      for (const FeatureMap* map : maps_of(task.instruction)) {
        const Buffer& buffer = workload.buffers[map->region];
        all.insert(all.end(), {numbers.emplace(map->region, numbers.size()).first->second,
                               buffer.region, buffer.bytes, map->base[0], map->stride_y,
                               map->stride_x, map->stride_brick, map->shape.elements()});
      }
    }
  }
  return all;
}

}  // namespace

Variant::Variant(Style lowered_in, Workload prepared, Costs& costs, const Techniques& techniques,
                 ThreadPool& pool)
    : style(lowered_in),
      workload(std::move(prepared)),
      time_steps(workload),
      candidates(find_candidates(workload, time_steps, costs, techniques, pool)) {}

Variants::Variants(Lower lower, Costs& costs, const Options& options)
    : lower_(std::move(lower)), costs_(costs), options_(options) {}

bool Variants::has_batches() const { return compiler::has_batches(lower_({})); }

std::vector<int64_t> Variants::spill_sizes(Style style) const {
  const Buffers& buffers = lower_(style).buffers;
  std::set<int64_t, std::greater<>> all{0};
  for (BufferId id = kFirstBuffer; id < buffers.end(); ++id) {
    if (buffers[id].may_lie_anywhere()) all.insert(buffers[id].bytes);
  }
  // To spill a tensor of less than this frees little, and still costs the memory's latency.
  const int64_t least = *all.begin() / 64;
  std::vector<int64_t> sizes;
  for (const int64_t size : all) {
    if (sizes.empty() || size == 0 || (3 * size <= 2 * sizes.back() && size >= least))
      sizes.push_back(size);
  }
  return sizes;
}

Workload Variants::prepared(Style style, int64_t largest_in_sram,
                            const Techniques& techniques) const {
  Workload workload = lower_(style);
  const bool fetches = techniques.prefetch && techniques.fuse == Fuse::Graph;
  remove_copies(workload, {techniques.fusion && techniques.fuse >= Fuse::Activation,
                           !style.is_frugal, fetches ? largest_in_sram : 0});
  if (techniques.fusion && costs_.abilities().most_links > 0)
    form_chains(workload, costs_.abilities(), techniques.fuse);
  const TimeSteps time_steps(workload);
  const auto may_stay = [&](const std::optional<Lifetime>& lifetime) {
    const Task* first = lifetime ? time_steps.tasks[lifetime->first] : nullptr;
    const Task* last = lifetime ? time_steps.tasks[lifetime->last] : nullptr;
    return !first || !last ||
           may_join(techniques.fuse, *first, *last, lifetime->last - lifetime->first);
  };
  for (BufferId id = kFirstBuffer; id < workload.buffers.end(); ++id) {
    Buffer& buffer = workload.buffers[id];
    if (buffer.may_lie_anywhere() && buffer.bytes <= largest_in_sram &&
        may_stay(time_steps.lifetimes[id]))
      buffer.region = costs_.sram_region();
  }
  return workload;
}

const Variant& Variants::get(Style style, int64_t largest_in_sram, const Techniques& techniques) {
  const Variant*& known = by_choices_[{style, largest_in_sram, techniques}];
  if (known) return *known;
  Workload workload = prepared(style, largest_in_sram, techniques);
  choose_layouts(workload, costs_, !style.is_frugal, options_.tensors);
  std::tuple key(options_.techniques, outline(workload));
  Techniques& widest = std::get<Techniques>(key);
  widest.in_place = techniques.in_place;
  // Cascades take most of the time, so they are found only for those who may use them.
  if (!by_contents_.contains(key)) widest.fusion = techniques.fusion;
  std::unique_ptr<Variant>& alike = by_contents_[key];
  if (!alike)
    alike = std::make_unique<Variant>(style, std::move(workload), costs_, widest, *options_.pool);
  return *(known = alike.get());
}

}  // namespace tg::compiler
