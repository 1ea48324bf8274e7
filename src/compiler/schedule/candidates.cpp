#include "compiler/schedule/candidates.hpp"

#include <algorithm>
#include <set>

#include "base/math.hpp"
#include "compiler/schedule/bands.hpp"
#include "compiler/schedule/leads.hpp"
#include "npu/timing/work.hpp"

namespace tg::compiler {
namespace {

using timing::real;

constexpr int64_t kMostFusedTasks = 16;
/// Keeps the commands of one group in bounds.
constexpr int64_t kMostStripesPerTask = 1024;
/// Narrower bands are mostly halo.
constexpr int64_t kLeastBandColumns = 8;
constexpr int64_t kMostTiers = 8;
constexpr int64_t kLeastTierStripes = 2;
/// More bands or tiers are tried only if the tensors then take at most this part of their bytes.
constexpr double kWorthBands = 0.9;
/// What a further slice of a kernel costs besides its commands.
constexpr double kSliceCycles = 40;
/// A stripe that follows one of the same task changes little more than its addresses.
constexpr int64_t kNextStripeCommandBytes = 32;

/// A tiled candidate beats no whole one, so that a search without tiling finds all of its own.
bool beats(const Candidate& a, const Candidate& b) {
  return a.cycles <= b.cycles && a.tensor_bytes <= b.tensor_bytes && a.held_bytes <= b.held_bytes &&
         a.opening_bytes <= b.opening_bytes &&
         a.direct_bytes + a.staged_bytes <= b.direct_bytes + b.staged_bytes &&
         (a.staged != 0) == (b.staged != 0) && (b.is_tiled() || !a.is_tiled());
}

void add_unless_beaten(Candidate candidate, std::vector<Candidate>& candidates) {
  if (std::any_of(candidates.begin(), candidates.end(),
                  [&](const Candidate& other) { return beats(other, candidate); }))
    return;
  std::erase_if(candidates, [&](const Candidate& other) { return beats(candidate, other); });
  candidates.push_back(std::move(candidate));
}

/// How much of a task's width its bands compute together.
struct Breadth {
  int64_t bands = 0;            ///< In which it has a part.
  int64_t typical_columns = 0;  ///< Without a halo, so that many groups share its tunings.
  double typical_bands = 0;     ///< How many of that width make as much work.
};

Breadth breadth_of(const Task& task, size_t index, const Bands& bands) {
  const int64_t width = task.output().shape.width;
  const auto paired = [](int64_t columns) { return round_up(columns, kColumnGranule); };
  Breadth breadth{0, std::min(paired(ceil_div(width, bands.count())), width)};
  for (int64_t band = 0; band < bands.count(); ++band) {
    const int64_t columns = bands.columns(band, index).count();
    if (columns <= 0) continue;
    ++breadth.bands;
    breadth.typical_bands += real(paired(columns)) / real(paired(breadth.typical_columns));
  }
  return breadth;
}

class Finder {
 public:
  Finder(const Workload& workload, const TimeSteps& time_steps, Costs& costs,
         const Techniques& techniques)
      : buffers_(workload.buffers),
        time_steps_(time_steps),
        costs_(costs),
        techniques_(techniques),
        born_(time_steps.count()),
        dying_(time_steps.count()),
        entering_(time_steps.count() + 1) {
    for (BufferId id = kFirstBuffer; id < buffers_.end(); ++id) {
      const std::optional<Lifetime>& lifetime = time_steps.lifetimes[id];
      if (!lifetime || buffers_[id].region != costs.sram_region()) continue;
      born_[lifetime->first].push_back(id);
      dying_[lifetime->last].push_back(id);
      entering_[lifetime->first + 1] += size(id);
      entering_[lifetime->last + 1] -= size(id);
    }
    for (size_t time_step = 1; time_step < entering_.size(); ++time_step)
      entering_[time_step] += entering_[time_step - 1];
  }

  std::vector<Candidate> starting_at(int64_t time_step) {
    const Task* task = time_steps_.tasks[time_step];
    Candidate plain{.first = time_step, .end = time_step + 1, .tensor_bytes = entering_[time_step]};
    for (const BufferId id : born_[time_step]) plain.tensor_bytes += size(id);
    if (!task) return {plain};
    std::vector<Candidate> candidates;
    add_single(*task, plain, candidates);
    if (task->weights && costs_.constants_are_slow()) {
      plain.staged = 1;
      add_single(*task, plain, candidates);
    }
    if (task->weights) keep_earlier_slicing(*task, candidates);
    if (techniques_.in_place && techniques_.tiling && !costs_.abilities().overwrites_by_blocks)
      add_stripes(*task, plain, candidates);
    if (techniques_.fusion && techniques_.tiling) add_cascades(time_step, candidates);
    for (Candidate& candidate : candidates) candidate.repetitions = task->repetition.count;
    return candidates;
  }

 private:
  /// A task within a group, and what staging its weights changes.
  struct Share {
    size_t task;
    double cycles_saved;
    int64_t direct_bytes_saved;
    int64_t bytes;
  };

  struct RollingBufferBytes {
    int64_t kept = 0;
    int64_t whole = 0;  ///< The bytes of the whole tensors that they stand for.
  };

  int64_t size(BufferId id) const { return round_up(buffers_[id].bytes, costs_.alignment()); }

  int64_t weight_bytes(const Task& task, const Tuning& tuning) {
    if (!task.weights) return 0;
    return round_up(
        costs_.weights().estimate(*task.instruction.as<Matrix>(), task.weights).total() +
            tuning.further_weight_bytes,
        costs_.alignment());
  }

  bool holds_weights(BufferId id) const { return buffers_[id].role == Buffer::Role::Weights; }

  /// Weights that the NPU makes are written in several layers of bytes, and are read whole
  /// throughout a kernel.
  bool touches_made_weights(const Task& task) const {
    const auto* matrix = task.instruction.as<Matrix>();
    return holds_weights(task.output().region) || (matrix && !matrix->weights.empty());
  }

  int64_t table_bytes(const Task& task) const { return task.table ? size(*task.table) : 0; }

  /// Takes off what the best of a candidate's overlaps saves.
  void count_overlaps(Candidate& candidate) const {
    int64_t saved = 0;
    for (const Overlap& overlap : candidate.overlaps) {
      const int64_t input = size(static_cast<BufferId>(overlap.input));
      const int64_t output = size(static_cast<BufferId>(overlap.output));
      saved = std::max(saved,
                       input + output - round_up(joint_bytes(overlap, input, output), kAlignment));
    }
    candidate.tensor_bytes -= saved;
  }

  void add_single(const Task& task, const Candidate& plain, std::vector<Candidate>& candidates) {
    const BufferId output = task.output().region;
    const bool is_born = std::count(born_[plain.first].begin(), born_[plain.first].end(), output);
    std::vector<const Tuning*> sliced;
    for (const Tuning& tuning :
         costs_.tunings(costs_.located(task, buffers_, plain.staged), task.split)) {
      const int64_t weights = weight_bytes(task, tuning);
      Candidate candidate = plain;
      candidate.tuning = &tuning;
      candidate.command_bytes = Costs::kKernelCommandBytes;
      candidate.direct_bytes = candidate.command_bytes + table_bytes(task) +
                               (candidate.staged ? 0 : weights * tuning.weight_reads);
      candidate.cycles = candidate.closing_cycles = tuning.cycles;
      candidate.sram_cycles = tuning.sram_cycles;
      if (candidate.staged)
        candidate.staged_bytes = candidate.opening_bytes = candidate.held_bytes = weights;
      for (const BufferId input : dying_[candidate.first]) {
        if (techniques_.in_place && tuning.cut == Cut::None && is_born && input != output &&
            !holds_weights(input))
          candidate.overlaps.push_back(
              costs_.abilities().overwrites_by_blocks
                  ? overlap_in_blocks(tuned(task.instruction, tuning), input)
                  : overlap_in_kernel(task.instruction, input));
      }
      const auto is_alike = [&](const Tuning* other) {
        return costs_.weights().has_one_order() || other->encodes_like(tuning);
      };
      if (candidate.staged && techniques_.tiling &&
          std::none_of(sliced.begin(), sliced.end(), is_alike)) {
        sliced.push_back(&tuning);
        add_slices(task, candidate, candidates);
      }
      count_overlaps(candidate);
      add_unless_beaten(std::move(candidate), candidates);
    }
  }

  /// Of the candidates that stage the weights, those stay that need no second copy of them in the
  /// constants, if there are any.
  void keep_earlier_slicing(const Task& task, std::vector<Candidate>& candidates) const {
    const std::optional<int64_t> slice = costs_.weights().earlier_slicing(*task.weights);
    const auto shares = [&](const Candidate& one) { return one.slice_channels == slice; };
    if (std::ranges::any_of(candidates, shares))
      std::erase_if(candidates, [&](const Candidate& one) { return one.staged && !shares(one); });
  }

  /// While one slice of the channels is computed, the weights of the next arrive.
  void add_slices(const Task& task, Candidate whole, std::vector<Candidate>& candidates) {
    constexpr int64_t kLeastSliceBytes = 512;
    const bool tunes_slices = costs_.weights().has_one_order();
    // The first slice writes to every row, and the last still reads them all.
    whole.overlaps.clear();
    const int64_t channels = task.output().shape.channels;
    const int64_t least = tunes_slices ? kBrickChannels : whole.tuning->blocking.block.channels;
    for (int64_t slice = least; slice < channels; slice *= 2) {
      const int64_t count = ceil_div(channels, slice);
      Candidate candidate = whole;
      candidate.slice_channels = slice;
      candidate.opening_bytes =
          round_up(whole.staged_bytes * slice / channels, kAlignment) + kAlignment;
      if (candidate.opening_bytes < kLeastSliceBytes) continue;
      candidate.held_bytes =
          std::min(2 * candidate.opening_bytes, whole.staged_bytes + 2 * kAlignment);
      const int64_t commands = (count - 1) * 2 * Costs::kTransferCommandBytes;
      candidate.command_bytes += commands;
      candidate.direct_bytes += commands;
      if (tunes_slices) {
        const Instruction one = slice_of(costs_.located(task, buffers_, true), 0, slice);
        candidate.cycles = real(count) * costs_.tunings(one, task.split)[0].cycles;
      } else {
        candidate.cycles += real(count - 1) * kSliceCycles;
      }
      candidate.closing_cycles = candidate.cycles / real(count);
      add_unless_beaten(std::move(candidate), candidates);
    }
  }

  /// One task in stripes, so that each can be written over what those before it have read.
  void add_stripes(const Task& task, const Candidate& plain, std::vector<Candidate>& candidates) {
    const int64_t rows = task.output().shape.height;
    if (rows < 2 || !can_be_striped(task.instruction) || touches_made_weights(task)) return;
    const std::optional<Cascade> cascade =
        Cascade::of(time_steps_, buffers_, plain.first, plain.end);
    if (!cascade) return;
    std::set<int64_t> heights;
    for (const int64_t usual : costs_.abilities().stripe_heights)
      heights.insert(usual * ceil_div(rows, kMostStripesPerTask));
    for (const int64_t count : {2, 3, 4}) heights.insert(ceil_div(rows, count));
    for (const int64_t height : heights) {
      if (height >= rows) break;
      Candidate candidate{.first = plain.first, .end = plain.end, .stripe_rows = height};
      const Interleaving interleaving = cascade->interleave(height);
      const Bands bands(tasks_of(candidate), interleaving, buffers_, 1);
      count_tensors(candidate, interleaving, bands);
      if (candidate.tensor_bytes >= plain.tensor_bytes) break;
      add_cascade(candidate, interleaving, bands, candidates);
    }
  }

  void add_cascades(int64_t first, std::vector<Candidate>& candidates) {
    Extent largest;
    int64_t tables = 0;
    for (int64_t end = first + 1; end <= first + kMostFusedTasks; ++end) {
      const Task* task = time_steps_.tasks[end - 1];
      if (!task || task->image != time_steps_.tasks[first]->image) return;
      if (!can_be_striped(task->instruction) || touches_made_weights(*task)) return;
      if (!may_join(techniques_.fuse, *time_steps_.tasks[first], *task, end - 1 - first)) return;
      tables += table_bytes(*task);
      if (tables > costs_.isa().table_memory().size) return;
      largest.height = std::max(largest.height, task->output().shape.height);
      largest.width = std::max(largest.width, task->output().shape.width);
      const bool has_bands = largest.width >= 2 * kLeastBandColumns;
      if (largest.height == 1 && !has_bands) return;
      const std::optional<Cascade> cascade = Cascade::of(time_steps_, buffers_, first, end);
      if (!cascade) return;
      if (!cascade->is_connected()) continue;
      std::vector<Candidate> found;
      for (const int64_t usual : costs_.abilities().stripe_heights) {
        const int64_t height = usual * ceil_div(largest.height, kMostStripesPerTask);
        if (2 * height > largest.height && !has_bands) break;
        add_bandings({.first = first, .end = end, .stripe_rows = height}, *cascade, largest, found);
        if (height >= largest.height) break;
      }
      std::move(found.begin(), found.end(), std::back_inserter(candidates));
    }
  }

  /// Adds a group at its full width, and then in ever more bands and tiers while they save memory.
  /// `largest` bounds the outputs of its tasks.
  void add_bandings(const Candidate& plain, const Cascade& cascade, const Extent& largest,
                    std::vector<Candidate>& candidates) {
    const int64_t most =
        std::min(largest.width / kLeastBandColumns,
                 kMostStripesPerTask / ceil_div(largest.height, plain.stripe_rows));
    std::map<std::pair<int64_t, int64_t>, int64_t> taken;  // Bytes, by bands and tiers.
    const auto worthwhile = [&](int64_t bands, int64_t tiers) {
      int64_t least = INT64_MAX;
      for (const auto& [cuts, bytes] : taken) {
        if (cuts.first <= bands && cuts.second <= tiers) least = std::min(least, bytes);
      }
      return kWorthBands * real(least);
    };
    std::pair<int64_t, bool> whole_width;
    for (int64_t tiers = 1; tiers <= kMostTiers; tiers *= 2) {
      const Interleaving interleaving = cascade.interleave(plain.stripe_rows, tiers);
      for (int64_t count = tiers == 1 ? 1 : 2; count == 1 || count <= most; count *= 2) {
        const Bands bands(tasks_of(plain), interleaving, buffers_, count);
        Candidate candidate = plain;
        candidate.bands = count;
        candidate.tiers = tiers;
        const RollingBufferBytes rolling_buffers = count_tensors(candidate, interleaving, bands);
        if (count == 1 || real(candidate.tensor_bytes) <= worthwhile(count, tiers)) {
          taken[{count, tiers}] = candidate.tensor_bytes;
          if (rolling_buffers.kept < rolling_buffers.whole &&
              (count > 1 || 2 * candidate.stripe_rows <= largest.height))
            add_cascade(candidate, interleaving, bands, candidates);
        }
        if (count == 1) whole_width = {rolling_buffers.kept, !candidate.overlaps.empty()};
        if (real(candidate.tensor_bytes - rolling_buffers.kept) > worthwhile(2 * count, tiers))
          break;
      }
      // Bands gain only where the rolling buffers take much of the room.
      const auto [rolling_bytes, works_in_place] = whole_width;
      if (!works_in_place || most < 2 ||
          real(rolling_bytes) < 2 * (1 - kWorthBands) * real(taken.begin()->second) ||
          kLeastTierStripes * 2 * tiers * plain.stripe_rows > largest.height)
        return;
    }
  }

  /// Counts a group's tensors.
  RollingBufferBytes count_tensors(Candidate& candidate, const Interleaving& interleaving,
                                   const Bands& bands) const {
    RollingBufferBytes rolling_buffers;
    for (const auto& [id, rows] : interleaving.rolling_rows) {
      rolling_buffers.kept += round_up(rows * bands.row_bytes(id), costs_.alignment());
      rolling_buffers.whole += size(id);
    }
    candidate.tensor_bytes = entering_[candidate.first] + rolling_buffers.kept;
    const auto keep_larger = [&](std::optional<BufferId>& largest, BufferId id) {
      if (!largest || size(id) > size(*largest)) largest = id;
    };
    std::optional<BufferId> input;
    std::optional<BufferId> output;
    for (int64_t time_step = candidate.first; time_step < candidate.end; ++time_step) {
      for (const BufferId id : born_[time_step]) {
        if (interleaving.rolling_rows.contains(id)) continue;
        candidate.tensor_bytes += size(id);
        keep_larger(output, id);
      }
      for (const BufferId id : dying_[time_step]) {
        if (time_steps_.lifetimes[id]->first < candidate.first && !is_written(id, candidate))
          keep_larger(input, id);
      }
    }
    if (techniques_.in_place && input && output && costs_.cores() == 1) {
      // Each further band reads a tier's rows again, after the first has written all of its own.
      std::vector<Stripe> stripes;
      for (int64_t tier = 0; tier < candidate.tiers; ++tier) {
        for (int64_t band = 0; band < std::min<int64_t>(candidate.bands, 2); ++band)
          std::ranges::copy(interleaving.tier(tier), std::back_inserter(stripes));
      }
      if (candidate.bands == 1 || candidate.tiers > 1)
        candidate.overlaps = {overlap_in_stripes(tasks_of(candidate), stripes, *input, *output)};
    }
    count_overlaps(candidate);
    return rolling_buffers;
  }

  std::span<const Task* const> tasks_of(const Candidate& candidate) const {
    return std::span(time_steps_.tasks).subspan(candidate.first, candidate.end - candidate.first);
  }

  bool is_written(BufferId id, const Candidate& candidate) const {
    const auto tasks = tasks_of(candidate);
    return std::any_of(tasks.begin(), tasks.end(),
                       [&](const Task* task) { return task->output().region == id; });
  }

  /// The fastest tuning of a stripe from the middle of a task.
  const Tuning& stripe_tuning(const Task& task, const Extent& size,
                              const Interleaving& interleaving, bool staged) {
    int rolling_buffers = 0;
    for (const FeatureMap* map : input_maps(task.instruction))
      rolling_buffers = 2 * rolling_buffers + interleaving.rolling_rows.contains(map->region);
    rolling_buffers =
        2 * rolling_buffers + interleaving.rolling_rows.contains(task.output().region);
    const Tuning*& known =
        stripe_tunings_[{&task, size.height, size.width, rolling_buffers, staged}];
    if (known) return *known;
    Instruction stripe =
        stripe_of(costs_.located(task, buffers_, staged), middle_rows(task, size.height));
    if (size.width < task.output().shape.width) stripe = band_of(stripe, {0, size.width});
    const std::vector<FeatureMap*> maps = maps_of(stripe);
    for (size_t i = 0; i < maps.size(); ++i) {
      if (rolling_buffers >> (maps.size() - 1 - i) & 1) maps[i]->region = costs_.sram_region();
    }
    return *(known = &costs_.tunings(stripe, task.split)[0]);
  }

  /// Adds the group with no weights staged, and then with more and more, those that gain most for
  /// their size first.
  void add_cascade(Candidate candidate, const Interleaving& interleaving, const Bands& bands,
                   std::vector<Candidate>& candidates) {
    // The part of a full stripe's time that a shorter one takes too.
    constexpr double kFixedShare = 0.35;
    const auto tasks = tasks_of(candidate);
    std::vector<int64_t> counts(tasks.size());
    std::vector<int64_t> rows(tasks.size());
    for (const Stripe& stripe : interleaving.stripes)
      ++counts[stripe.task], rows[stripe.task] += stripe.rows.count();
    const bool is_alone = tasks.size() == 1;
    const bool reloads_tables = !is_alone && costs_.model().npu().local_memory.table_banks == 0;
    std::vector<Share> shares;
    for (size_t i = 0; i < tasks.size(); ++i) {
      const Task& task = *tasks[i];
      const int64_t height = task.output().shape.height;
      const Breadth breadth = breadth_of(task, i, bands);
      const Extent stripe{std::min(candidate.stripe_rows, height), breadth.typical_columns};
      const double full_stripes =
          breadth.typical_bands *
          (kFixedShare * real(counts[i]) + (1 - kFixedShare) * real(rows[i]) / real(stripe.height));
      counts[i] *= breadth.bands;
      const int64_t commands =
          Costs::kKernelCommandBytes +
          (counts[i] - 1) * (is_alone ? kNextStripeCommandBytes : Costs::kKernelCommandBytes);
      const int64_t tables = table_bytes(task) * (reloads_tables ? counts[i] : 1);
      const auto cycles = [&](const Tuning& tuning, int64_t direct_bytes) {
        return std::max(tuning.cycles * full_stripes,
                        costs_.constant_cycles(commands + direct_bytes));
      };
      const Tuning& direct = stripe_tuning(task, stripe, interleaving, false);
      const int64_t weights = weight_bytes(task, direct);
      const int64_t reads = weights * direct.weight_reads * counts[i];
      candidate.cycles +=
          cycles(direct, reads) + (reloads_tables ? costs_.constant_cycles(tables) : 0);
      candidate.sram_cycles += direct.sram_cycles * full_stripes;
      candidate.command_bytes += commands;
      candidate.direct_bytes += commands + tables + reads;
      if (weights == 0 || !costs_.constants_are_slow()) continue;
      const Tuning& staged = stripe_tuning(task, stripe, interleaving, true);
      shares.push_back(
          {i, cycles(direct, reads) - cycles(staged, 0), reads, weight_bytes(task, staged)});
    }
    std::sort(shares.begin(), shares.end(), [](const Share& a, const Share& b) {
      return std::pair(a.cycles_saved / real(a.bytes), b.task) >
             std::pair(b.cycles_saved / real(b.bytes), a.task);
    });
    add_unless_beaten(candidate, candidates);
    for (const Share& share : shares) {
      candidate.staged |= 1U << share.task;
      candidate.cycles = candidate.closing_cycles = candidate.cycles - share.cycles_saved;
      candidate.direct_bytes -= share.direct_bytes_saved;
      candidate.opening_bytes = candidate.held_bytes = candidate.staged_bytes += share.bytes;
      add_unless_beaten(candidate, candidates);
    }
  }

  const Buffers& buffers_;
  const TimeSteps& time_steps_;
  Costs& costs_;
  Techniques techniques_;
  // The buffers in SRAM whose lives begin and end at each time step.
  std::vector<std::vector<BufferId>> born_;
  std::vector<std::vector<BufferId>> dying_;
  std::vector<int64_t> entering_;  ///< The bytes that are alive from before.
  std::map<std::tuple<const Task*, int64_t, int64_t, int, bool>, const Tuning*> stripe_tunings_;
};

}  // namespace

Candidates find_candidates(const Workload& workload, const TimeSteps& time_steps, Costs& costs,
                           const Techniques& techniques, ThreadPool& pool) {
  // The first to ask decides an estimate, so that is not left to the threads.
  for (const Task* task : time_steps.tasks) {
    if (task && task->weights)
      costs.weights().estimate(*task->instruction.as<Matrix>(), task->weights);
  }
  std::vector finders(pool.size(), Finder(workload, time_steps, costs, techniques));
  Candidates candidates(time_steps.count());
  pool.parallel_for(time_steps.count(), [&](int64_t time_step, int worker) {
    candidates[time_step] = finders[worker].starting_at(time_step);
  });
  return candidates;
}

}  // namespace tg::compiler
