#include "compiler/schedule/cut.hpp"

#include <algorithm>
#include <set>

#include "compiler/schedule/bands.hpp"
#include "compiler/schedule/leads.hpp"

namespace tg::compiler {
namespace {

/// The array's input is known to wrap round a rolling buffer, and so is its output in NHCWB16.
/// Other stripes end where a map would wrap.
int64_t rows_in_one_kernel(Instruction stripe) {
  const FeatureMap& output = stripe.kernel()->output;
  int64_t rows = output.shape.height;
  for (const FeatureMap* map : maps_of(stripe)) {
    const bool may_wrap = stripe.as<Matrix>() &&
                          (map == &output ? map->layout == Layout::Nhcwb16
                                          : window_over(stripe, *map) || is_factor(stripe, *map));
    if (!may_wrap && map->left_top_height < map->shape.height)
      rows = std::min(rows, map->left_top_height);
  }
  return rows;
}

/// The candidates whose stripes are to run from the bottom up. From the top down, each output lies
/// below its input, so a chain of them would sink through memory. Candidates of one task alternate
/// instead.
std::set<const Candidate*> rising_candidates(const Schedule& chosen) {
  std::set<const Candidate*> rising;
  std::set<size_t> needs_room_below;  // Buffers.
  for (auto next = chosen.candidates.rbegin(); next != chosen.candidates.rend(); ++next) {
    const Candidate& candidate = **next;
    for (const Overlap& overlap : candidate.overlaps) {
      const bool is_wanted_high = needs_room_below.contains(overlap.output);
      if (candidate.stripe_rows > 0 && candidate.end == candidate.first + 1 && is_wanted_high) {
        rising.insert(&candidate);
      } else if (candidate.stripe_rows > 0 || (overlap.row_lead && is_wanted_high)) {
        needs_room_below.insert(overlap.input);
      }
    }
  }
  return rising;
}

class Cutter {
 public:
  Cutter(Buffers& buffers, Costs& costs, Step& step)
      : buffers_(buffers), costs_(costs), step_(step) {}

  void add_single(const Task& task, const Candidate& candidate) {
    // Where the order of weights does not depend on them, slices have tunings of their own.
    const bool tunes_slices = candidate.slice_channels && costs_.weights().has_one_order();
    Task whole = task;
    // Some overlaps hold only for the blocks that they were found with.
    const bool is_free = candidate.overlaps.empty() || !costs_.abilities().overwrites_by_blocks;
    if (!tunes_slices) {
      tune(whole, pick(tunings(task, candidate.staged), *candidate.tuning,
                       is_free ? candidate.block_choice : 0, task));
    }
    const int64_t channels = whole.output().shape.channels;
    const int64_t step = candidate.slice_channels ? candidate.slice_channels : channels;
    for (int64_t first = 0; first < channels; first += step) {
      Task slice = whole;
      const int64_t count = std::min(step, channels - first);
      slice.instruction = slice_of(whole.instruction, first, count);
      const double share = static_cast<double>(count) / static_cast<double>(channels);
      slice.cycles *= share;
      slice.sram_cycles *= share;
      if (tunes_slices) tune(slice, tunings(slice, candidate.staged)[0]);
      std::optional<BufferId> staging;
      add(std::move(slice), first, candidate.staged, staging);
    }
  }

  void add_cascade(std::span<const Task* const> tasks, const Candidate& candidate,
                   const Interleaving& interleaving) {
    const Bands bands(tasks, interleaving, buffers_, candidate.bands);
    for (const auto& [id, rows] : interleaving.rolling_rows) {
      Buffer& buffer = buffers_[id];
      buffer.bytes = rows * bands.row_bytes(id);
      buffer.frame.height = rows;
      buffer.region = costs_.sram_region();
    }
    const auto cut = [&](int64_t band, size_t index, Rows rows) {
      Task stripe = bands.part(band, index);
      stripe.instruction = stripe_of(stripe.instruction, rows);
      for (FeatureMap* map : maps_of(stripe.instruction)) {
        if (const auto rolling = interleaving.rolling_rows.find(map->region);
            rolling != interleaving.rolling_rows.end()) {
          *map = in_rolling_buffer(*map, bands.row_bytes(rolling->first), rolling->second);
        }
      }
      return stripe;
    };
    // All stripes of a task share its weights, in the order that suits one from the middle.
    std::vector<std::optional<Tuning>> typical(tasks.size());
    std::vector<std::optional<BufferId>> stagings(tasks.size());
    for (int64_t tile = 0; tile < candidate.tiers * bands.count(); ++tile) {
      const int64_t band = tile % bands.count();
      for (auto [index, rest] : interleaving.tier(tile / bands.count())) {
        if (bands.columns(band, index).count() <= 0) continue;
        const bool staged = candidate.stages(index);
        if (!typical[index]) {
          const Rows middle = middle_rows(*tasks[index], candidate.stripe_rows);
          typical[index] = tunings(cut(band, index, middle), staged)[0];
        }
        for (Rows rows; rest.count() > 0; rest.first = rows.end) {
          rows = {rest.first, rest.first + rows_in_one_kernel(cut(band, index, rest).instruction)};
          add_stripe(cut(band, index, rows), *typical[index],
                     candidate.block_choice * (2 * index + 1), staged, stagings[index]);
        }
      }
    }
  }

 private:
  const std::vector<Tuning>& tunings(const Task& task, bool staged) {
    return costs_.tunings(costs_.located(task, buffers_, staged), task.split);
  }

  /// One of the tunings that are nearly as fast as `best`, and that can stand in for it.
  const Tuning& pick(const std::vector<Tuning>& all, const Tuning& best, uint64_t choice,
                     const Task& task) {
    constexpr double kNear = 1.12;
    if (choice == 0) return best;
    std::vector<const Tuning*> near{&best};
    for (const Tuning& other : all) {
      if (&other != &best && other.cycles <= kNear * best.cycles && other.cut == best.cut &&
          (!task.weights || costs_.weights().has_one_order() || other.encodes_like(best)))
        near.push_back(&other);
    }
    return *near[(choice >> 8) % near.size()];
  }

  /// Tunes it to share its weights with `model`, if it can.
  void add_stripe(Task stripe, const Tuning& model, uint64_t choice, bool staged,
                  std::optional<BufferId>& staging) {
    const std::vector<Tuning>& all = tunings(stripe, staged);
    const auto alike = std::find_if(all.begin(), all.end(), [&](const Tuning& other) {
      return !stripe.weights || costs_.weights().has_one_order() || other.encodes_like(model);
    });
    tune(stripe, alike == all.end() ? all[0] : pick(all, *alike, choice, stripe));
    add(std::move(stripe), 0, staged && alike != all.end(), staging);
  }

  /// Appends a tuned task, which gives the channels from `first` on. Tasks that are given the same
  /// `staging` share one copy of their weights.
  void add(Task task, int64_t first, bool staged, std::optional<BufferId>& staging) {
    if (task.weights) {
      Matrix& matrix = std::get<Matrix>(task.instruction.what);
      const WeightStore::Streams& streams = costs_.weights().encode(matrix, task.weights, first);
      const std::string name = step_.program.layers[task.instruction.layer] + " (weights)";
      task.weights = nullptr;
      task.encoded = buffers_.add_constant(name, streams.bytes);
      if (staged && !staging)
        staging = buffers_.add_staging(name, std::ssize(*streams.bytes), costs_.sram_region());
      matrix.weights = streams.weights;
      matrix.channel_scales = streams.channel_scales;
      task.read_weights_from(*(staged ? staging : task.encoded));
    }
    step_.tasks.push_back(std::move(task));
  }

  Buffers& buffers_;
  Costs& costs_;
  Step& step_;
};

}  // namespace

TiledWorkload cut_along(const Schedule& chosen, const Workload& workload,
                        const TimeSteps& time_steps, Costs& costs) {
  TiledWorkload schedule{{workload.graph, workload.buffers}};
  std::vector<Step>& steps = schedule.workload.steps;
  for (const Step& step : workload.steps) steps.push_back({{}, step.program, step.core});
  const std::set<const Candidate*> rising = rising_candidates(chosen);
  for (const Candidate* candidate : chosen.candidates) {
    int64_t& count = schedule.tasks_through.emplace_back(
        schedule.tasks_through.empty() ? 0 : schedule.tasks_through.back());
    if (!time_steps.tasks[candidate->first]) continue;
    const auto step =
        std::upper_bound(time_steps.of_step.begin(), time_steps.of_step.end(), candidate->first) -
        time_steps.of_step.begin() - 1;
    Cutter cutter(schedule.workload.buffers, costs, steps[step]);
    count -= std::ssize(steps[step].tasks);
    std::vector<Overlap> overlaps = candidate->overlaps;
    if (candidate->stripe_rows == 0) {
      cutter.add_single(*time_steps.tasks[candidate->first], *candidate);
    } else {
      const Cascade cascade =
          Cascade::of(time_steps, workload.buffers, candidate->first, candidate->end).value();
      const auto tasks =
          std::span(time_steps.tasks).subspan(candidate->first, candidate->end - candidate->first);
      Interleaving interleaving = cascade.interleave(candidate->stripe_rows, candidate->tiers);
      if (rising.contains(candidate)) {
        std::ranges::reverse(interleaving.stripes);
        overlaps = {overlap_in_rising_stripes(*tasks[0], interleaving.stripes,
                                              static_cast<BufferId>(overlaps[0].input))};
      }
      cutter.add_cascade(tasks, *candidate, interleaving);
    }
    count += std::ssize(steps[step].tasks);
    schedule.overlaps.insert(schedule.overlaps.end(), overlaps.begin(), overlaps.end());
  }
  return schedule;
}

}  // namespace tg::compiler
