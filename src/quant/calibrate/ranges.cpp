#include "quant/calibrate/ranges.hpp"

#include <cmath>
#include <mutex>

#include "graph/ops/binary.hpp"
#include "graph/state.hpp"
#include "quant/calibrate/histogram.hpp"
#include "quant/calibrate/useful.hpp"
#include "quant/calibrate/walk.hpp"

namespace tg::quant {
namespace {

/// For all probes together, in multiply-accumulates.
constexpr double kProbeWork = 4e11;
/// All probes together may run so many nodes, each of which takes time to set up however little it
/// computes.
constexpr size_t kProbedNodes = 20'000;
/// Fewer numbers than this have no tail that could be told from their bulk.
constexpr int64_t kLeastToCut = 256;
/// 16 bits can spare room for inputs beyond the samples.
constexpr float kWideHeadroom = 1.25F;

/// Values that share a range.
struct RangeGroup {
  Range whole;
  /// The values whose numbers are first rounded to it.
  std::vector<ValueId> origins;
  bool may_be_cut = true;
  bool is_fixed = false;
  std::vector<Range> candidates;
  std::vector<double> harms;
};

Ranges without_huge(Ranges ranges, const Statistics& statistics) {
  for (size_t id = 0; id < ranges.size(); ++id) {
    const Range ordinary = statistics[id].range().with_zero();
    if (ranges[id].is_empty()) continue;
    if (std::abs(ranges[id].min) >= kHuge) ranges[id].min = ordinary.min;
    if (std::abs(ranges[id].max) >= kHuge) ranges[id].max = ordinary.max;
  }
  return ranges;
}

/// The factor, if the node only multiplies by a positive number.
std::optional<float> plain_factor(const Graph& graph, const Node& node) {
  const auto* op = node.as<ops::Binary>();
  if (!op || op->kind != ops::Binary::Kind::Mul || !op->bounds.is_open()) return std::nullopt;
  const Value& factor = graph.values[node.inputs[1]];
  if (!factor.is_constant() || !is_quantisable(factor.type) || factor.type.elements() != 1)
    return std::nullopt;
  const float number = factor.constant().reals()[0];
  return number > 0 ? std::optional(number) : std::nullopt;
}

/// A small tensor will pass the greatest number that the samples showed, and that costs more than a
/// coarser step. For `peaks` of equal parts of the samples, and an exponential tail, this is the
/// margin with the least expected squared error. `noise_per_unit` is what a unit of it adds by
/// rounding.
float headroom(std::vector<float> peaks, double noise_per_unit, double most_tails) {
  // Of exponential numbers, the second and the eighth greatest are 1/2 + ... + 1/7 of the tail's
  // scale apart.
  constexpr double kSecondToEighth = 1.593;
  constexpr double kFreak = 6;
  if (peaks.size() < 8 || noise_per_unit == 0) return 0;
  std::ranges::sort(peaks, std::greater<>());
  const double tail = (peaks[1] - peaks[7]) / kSecondToEighth;
  if (2 * tail <= noise_per_unit || peaks[0] - peaks[1] > kFreak * tail) return 0;
  return static_cast<float>(tail * std::min(std::log(2 * tail / noise_per_unit), most_tails));
}

class Chooser {
 public:
  Chooser(const Graph& graph, const Choices& choices, DType dtype, Ranges& ranges)
      : graph_(graph),
        choices_(choices),
        dtype_(dtype),
        ranges_(ranges),
        sets_(find_groups(graph, choices, dtype)) {
    const Uses uses(graph);
    const auto is_ours = [&](int node) {
      return node != Uses::kNoProducer && choices.is_in(node, dtype) &&
             treatment_of(graph, graph.nodes[node]) != Treatment::Keep;
    };
    for (ValueId id = 0; id < std::ssize(ranges); ++id) {
      const int producer = uses.producer[id];
      const bool is_written = is_ours(producer) && !choices.has_float_sums;
      if (ranges[id].is_empty() || !(is_written || std::ranges::any_of(uses.readers[id], is_ours)))
        continue;
      RangeGroup& group = groups_[sets_.leader(id)];
      group.whole.include(ranges[id].with_zero());
      const Node* node = is_written ? &graph.nodes[producer] : nullptr;
      if (!node || !shares_encoding(treatment_of(graph, *node))) group.origins.push_back(id);
      // Float sums are for models that depend on their rare, huge numbers.
      group.may_be_cut &= !uses.is_output[id] && !choices.has_float_sums;
      group.is_fixed |= node && fixed_encoding(graph, *node, dtype, scales());
    }
    // What is cut from state is lost to all later steps, which no probe would see.
    for (const Node& node : graph.nodes) {
      if (RangeGroup* group = is_variable(node) ? group_of(node.outputs[0]) : nullptr)
        group->may_be_cut = false;
    }
    std::erase_if(groups_, [](const auto& entry) { return entry.second.is_fixed; });
  }

  void run(RangeMethod method, const Samples& samples, const Machine& machine) {
    if (groups_.empty()) return;
    propose(method, samples, machine);
    if (method == RangeMethod::Measured && can_walk(graph_)) measure(samples, machine);
    for (ValueId id = 0; id < std::ssize(ranges_); ++id) {
      const RangeGroup* group = group_of(id);
      if (!group) continue;
      const Range best = best_of(*group);
      ranges_[id] = best.width() > group->whole.width() ? best : ranges_[id].within(best);
    }
    // With a range in proportion, a product with a number adds no error.
    for (const Node& node : graph_.nodes) {
      const std::optional<float> factor = plain_factor(graph_, node);
      if (!factor || !group_of(node.inputs[0]) || !group_of(node.outputs[0])) continue;
      ranges_[node.outputs[0]] = best_of(*group_of(node.inputs[0])).times(*factor);
    }
  }

 private:
  Scales scales() const { return choices_.scheme.scales; }

  RangeGroup* group_of(ValueId id) {
    const auto found = groups_.find(sets_.leader(id));
    return found == groups_.end() ? nullptr : &found->second;
  }

  static Range best_of(const RangeGroup& group) {
    return group.candidates[std::ranges::min_element(group.harms) - group.harms.begin()];
  }

  void propose(RangeMethod method, const Samples& samples, const Machine& machine) {
    std::map<ValueId, Histogram> histograms;
    for (const auto& [leader, group] : groups_) {
      for (const ValueId id : group.origins) histograms.emplace(id, group.whole);
    }
    std::mutex mutex;
    std::vector<Range> wholes(ranges_.size());
    for (const auto& [id, histogram] : histograms) wholes[id] = group_of(id)->whole;
    std::vector<Ranges> by_lane(std::min<int64_t>(kLanes, samples.count()), Ranges(ranges_.size()));
    watch(graph_, samples, machine, "Counting", [&](int lane, ValueId id, const Tensor& tensor) {
      if (wholes[id].is_empty()) return;
      Histogram own(wholes[id]);
      own.add(Reals(tensor));
      by_lane[lane][id].include(own.filled());
      const std::lock_guard lock(mutex);
      histograms.at(id).add(own);
    });
    for (auto& [leader, group] : groups_) {
      Histogram all(group.whole);
      for (const ValueId id : group.origins) all.add(histograms.at(id));
      const Range wider = widened(group, by_lane, samples.count());
      if (wider != group.whole && (method == RangeMethod::Measured || method == RangeMethod::Mse)) {
        group.candidates = {wider};
      } else if (!group.may_be_cut ||
                 (method == RangeMethod::Measured && all.count() < kLeastToCut)) {
        group.candidates = {group.whole};
      } else {
        for (const RangeMethod one :
             {RangeMethod::MinMax, RangeMethod::Mse, RangeMethod::Percentile, RangeMethod::Kl}) {
          if (method == one || method == RangeMethod::Measured)
            add_candidate(group, all.choose(one, scales()));
        }
      }
      group.harms.resize(group.candidates.size());
    }
  }

  Range widened(const RangeGroup& group, const std::vector<Ranges>& by_lane,
                int64_t samples) const {
    double elements = 0;
    for (const ValueId id : group.origins)
      elements += static_cast<double>(graph_.type(id).elements());
    std::vector<float> highs;
    std::vector<float> lows;
    for (const Ranges& lane : by_lane) {
      Range range{0, 0};
      for (const ValueId id : group.origins) range.include(lane[id]);
      highs.push_back(range.max);
      lows.push_back(-range.min);
    }
    const double noise_per_unit =
        elements * static_cast<double>(samples) * group.whole.width() / (6 * 255 * 255);
    // Most tails are lighter than exponential. At an output, a coarser step also ties more classes.
    const double tails = group.may_be_cut ? 2.5 : 0.75;
    return {group.whole.min - headroom(lows, noise_per_unit, tails),
            group.whole.max + headroom(highs, noise_per_unit, tails)};
  }

  void add_candidate(RangeGroup& group, const Range& range) const {
    constexpr float kAlike = 0.04F;
    const auto held = [&](const Range& one) {
      return Range::held_by(activation_encoding(one, dtype_, scales()).type({}));
    };
    const auto is_alike = [&, own = held(range)](const Range& other) {
      return std::abs(own.min - held(other).min) + std::abs(own.max - held(other).max) <
             kAlike * own.width();
    };
    if (std::ranges::none_of(group.candidates, is_alike)) group.candidates.push_back(range);
  }

  void measure(const Samples& samples, const Machine& machine) {
    const Uses uses(graph_);
    std::vector<std::pair<int, ValueId>> places;
    double runs = 0;
    for (const auto& [leader, group] : groups_) {
      if (group.candidates.size() < 2) continue;
      for (const ValueId id : group.origins) {
        if (!uses.readers[id].empty()) places.emplace_back(uses.producer[id] + 1, id);
      }
      runs += static_cast<double>(group.origins.size() * (group.candidates.size() + 1));
    }
    if (places.empty()) return;
    std::ranges::sort(places);
    // Each probe passes a layer or two, however little work it is given.
    const double affordable = kProbeWork / (8 * work_of(graph_));
    const Samples taken = spread(
        samples, std::min(Walk::width(graph_), std::max<int64_t>(16, std::llround(affordable))));
    Walk walk(graph_, taken, machine);
    int64_t done = 0;
    for (const auto& [position, id] : places) {
      walk.advance_to(position);
      Probe probe(walk, id, kProbeWork / runs / static_cast<double>(taken.count()),
                  kProbedNodes / places.size());
      RangeGroup& group = *group_of(id);
      const Batch& exact = walk.at(id);
      for (size_t i = 0; i < group.candidates.size(); ++i) {
        const Encoding encoding = activation_encoding(group.candidates[i], dtype_, scales());
        group.harms[i] +=
            probe.harm([&](int64_t sample) { return round_trip(exact[sample], encoding); });
      }
      machine.report("Choosing ranges", ++done, std::ssize(places));
    }
  }

  const Graph& graph_;
  const Choices& choices_;
  DType dtype_;
  Ranges& ranges_;
  Sets sets_;
  std::map<ValueId, RangeGroup> groups_;  ///< By leader.
};

}  // namespace

Calibration choose_ranges(const Graph& graph, const Statistics& statistics, const Choices& choices,
                          RangeMethod method, const Samples& samples, const Machine& machine) {
  Calibration calibration{without_huge(useful_ranges(graph, statistics, 8), statistics),
                          without_huge(useful_ranges(graph, statistics, 16), statistics)};
  for (Range& range : calibration.wide) range = range.times(kWideHeadroom);
  if (method == RangeMethod::MinMax) return calibration;
  for (const DType dtype : {DType::I8, DType::U8})
    Chooser(graph, choices, dtype, calibration.narrow).run(method, samples, machine);
  return calibration;
}

}  // namespace tg::quant
