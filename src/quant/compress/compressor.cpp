#include "quant/compress/compressor.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "graph/state.hpp"
#include "passes/channel_groups.hpp"
#include "quant/calibrate/walk.hpp"

namespace tg::quant {
namespace {

/// Prices are reckoned for a model whose weights take this many bits each.
constexpr double kUsualBits = 3;
/// A channel's bias and scale.
constexpr double kBitsPerChannel = 80;
/// At its best step, the rounding error of a weight is worth this many bits.
constexpr double kErrorBits = std::numbers::log2e / 2;
/// The channels that seem to matter least are often those whose use the samples happen to miss.
constexpr double kDoubtOfDrops = 2.5;

/// The bits of a weight together with those that its error is worth. `size` is what the weight's
/// own square is worth. The curve joins the cost of a zero to that of a finely rounded weight.
double coding_cost(double size) { return 0.55 * std::log2(1 + size * 2.5 / kErrorBits); }

/// Of every four neighbouring input channels, the two weights whose loss does the least harm.
std::vector<bool> weakest_two_in_four(const Tensor& weights, const Sensitivity& layer) {
  const Reals numbers(weights);
  std::vector<float> innovations(numbers.size() / layer.harms.size());
  for (const System& system : layer.systems[0]) {
    for (int64_t i = 0; i < system.size(); ++i)
      innovations[system.indices[i]] = system.innovation(i);
  }
  std::vector<bool> is_pruned(numbers.size());
  for (size_t first = 0; first < numbers.size(); first += 4) {
    std::array four{first, first + 1, first + 2, first + 3};
    std::ranges::stable_sort(four, {}, [&](size_t i) {
      return numbers[i] * numbers[i] * innovations[i % innovations.size()];
    });
    is_pruned[four[0]] = is_pruned[four[1]] = true;
  }
  return is_pruned;
}

}  // namespace

/// Costs are shares of the whole model's flash and cycles, added up.
class Compressor::Allocation {
 public:
  Allocation(const Compressor& owner, const Compression& compression)
      : owner_(owner), graph_(owner.engine_.exact()) {
    set_prices(compression.goal);
    // Each weight adds the same share of its price to the harm.
    double cost_of_errors = 0;
    for (const auto& [node, layer] : owner.layers_)
      cost_of_errors += kErrorBits * per_bit_[node] * weight_count(node);
    harm_per_cost_ = std::pow(10, -compression.weight_sqnr_db / 10) / cost_of_errors;
  }

  Coarsenings run() && {
    for (const auto& [node, layer] : owner_.layers_) choose_steps(node, layer);
    for (const DropOrder& order : owner_.orders_) drop_channels(order);
    for (const auto& [node, form] : owner_.sparse_forms_) prune_if_it_pays(node, form);
    for (auto& [node, coarse] : result_) estimate_code(node, coarse);
    return std::move(result_);
  }

 private:
  Tensor weights_of(size_t node) const {
    return graph_.values[graph_.nodes[node].inputs[1]].constant();
  }
  double weight_count(size_t node) const {
    return static_cast<double>(weights_of(node).type.elements());
  }

  /// A layer takes the longer of its work and its fetch. The root of their squares is a smooth form
  /// of that, which allows for fetches that overlap a neighbour's work.
  double layer_cycles(double work, double bits) const {
    return std::hypot(work, bits * owner_.cycles_per_bit_);
  }

  void set_prices(Compression::Goal goal) {
    const size_t nodes = graph_.nodes.size();
    bits_.resize(nodes);
    double cycles = 0;
    for (size_t node = 0; node < nodes; ++node) {
      if (has_weights(graph_.nodes[node])) {
        const TensorType& type = graph_.type(graph_.nodes[node].inputs[1]);
        bits_[node] = static_cast<double>(type.elements()) *
                          (owner_.layers_.contains(node) ? kUsualBits : 8) +
                      static_cast<double>(type.shape[0]) * kBitsPerChannel;
      }
      cycles += layer_cycles(owner_.cycles_[node], bits_[node]);
    }
    per_cycle_ = goal == Compression::Goal::Speed ? 1 / (cycles + 1) : 0;
    const double per_stored_bit = 1 / std::accumulate(bits_.begin(), bits_.end(), 1.0);
    for (size_t node = 0; node < nodes; ++node) {
      const double whole = layer_cycles(owner_.cycles_[node], bits_[node]) + 1;
      const double fetch = bits_[node] * owner_.cycles_per_bit_;
      per_bit_.push_back(per_stored_bit + per_cycle_ * owner_.cycles_per_bit_ * fetch / whole);
      of_work_.push_back(per_cycle_ * owner_.cycles_[node] * owner_.cycles_[node] / whole);
    }
  }

  void choose_steps(size_t node, const Sensitivity& layer) {
    Coarsening& coarse = result_[node];
    const Tensor weights = weights_of(node);
    const Reals numbers(weights);
    const size_t length = numbers.size() / layer.harms.size();
    std::vector<double>& sizes = sizes_[node];
    double mean_size = 0;
    for (size_t channel = 0; channel < layer.harms.size(); ++channel) {
      coarse.worths.push_back(layer.harms[channel] / (harm_per_cost_ * per_bit_[node]));
      sizes.push_back(coarse.worths.back() * layer.innovations[channel]);
      mean_size += sizes.back() / static_cast<double>(layer.harms.size());
    }
    const bool is_shared = owner_.engine_.recipe().scheme.weights == Granularity::PerTensor;
    for (size_t channel = 0; channel < sizes.size(); ++channel) {
      const std::span<const float> own = numbers.subspan(channel * length, length);
      const double step = std::sqrt(12 * kErrorBits / (is_shared ? mean_size : sizes[channel]));
      // All weights are zero by this step, and a wider one would only coarsen the bias.
      const double widest = 3 * Range{std::ranges::min(own), std::ranges::max(own)}.peak();
      coarse.steps.push_back(std::min(step, widest));
    }
  }

  /// Calls `visit` with each weight's index, its output channel, and what its square is worth.
  template <class Visit>
  void for_each_weight(size_t node, const Visit& visit) const {
    const Tensor weights = weights_of(node);
    const Reals numbers(weights);
    const std::vector<double>& sizes = sizes_.at(node);
    const size_t length = numbers.size() / sizes.size();
    for (size_t i = 0; i < numbers.size(); ++i)
      visit(i, i / length, sizes[i / length] * numbers[i] * numbers[i]);
  }

  /// By channel, the cost that goes with it.
  std::vector<double> savings_of(const DropOrder& order) const {
    const auto count = static_cast<size_t>(order.count);
    std::vector<double> savings(count);
    double shared = 0;
    for (const size_t node : order.readers) {
      shared += of_work_[node];
      for_each_weight(node, [&](size_t weight, size_t, double size) {
        savings[weight % count] += per_bit_[node] * coding_cost(size);
      });
    }
    for (const size_t node : order.writers) {
      shared += of_work_[node];
      if (!sizes_.contains(node)) continue;
      shared += per_bit_[node] * kBitsPerChannel * static_cast<double>(sizes_.at(node).size());
      for_each_weight(node, [&](size_t, size_t channel, double size) {
        savings[channel % count] += per_bit_[node] * coding_cost(size);
      });
    }
    for (double& saving : savings) saving += shared / static_cast<double>(count);
    return savings;
  }

  void drop_channels(const DropOrder& order) {
    const std::vector<double> savings = savings_of(order);
    size_t best = 0;
    double best_gain = 0;
    double gain = 0;
    for (size_t dropped = 1; dropped <= order.drops.size(); ++dropped) {
      const auto& [channel, harm] = order.drops[dropped - 1];
      gain += savings[channel] - kDoubtOfDrops * harm / harm_per_cost_;
      if (gain > best_gain && (order.count - dropped) % passes::kChannelGranule == 0)
        best = dropped, best_gain = gain;
    }
    if (best == 0) return;
    for (const size_t node : order.readers) {
      std::vector<bool>& is_dropped = result_.at(node).is_dropped;
      is_dropped.resize(weights_of(node).type.shape.back());
      for (const DropOrder::Drop& drop : std::span(order.drops).first(best)) {
        for (size_t i = drop.channel; i < is_dropped.size(); i += order.count) is_dropped[i] = true;
      }
    }
  }

  /// The compiler closes the gaps that dropped channels leave, so such a layer has no pattern.
  void prune_if_it_pays(size_t node, const SparseForm& form) {
    Coarsening& coarse = result_.at(node);
    if (!coarse.is_dropped.empty()) return;
    // Each four also need to say which two of them are left.
    constexpr double kBitsForPattern = 1;
    double gain = per_cycle_ * (layer_cycles(owner_.cycles_[node], bits_[node]) -
                                layer_cycles(form.cycles, bits_[node]));
    for_each_weight(node, [&](size_t weight, size_t, double size) {
      if (form.is_pruned[weight])
        gain += per_bit_[node] * (std::max(coding_cost(size) - kBitsForPattern, 0.0) - size);
    });
    if (gain > 0) coarse.is_pruned = form.is_pruned;
  }

  /// The weights' sizes in steps are taken to be geometric, as Golomb codes assume.
  void estimate_code(size_t node, Coarsening& coarse) const {
    double sum = 0;
    double count = 1;
    for_each_weight(node, [&](size_t weight, size_t, double size) {
      if (!coarse.is_zero(static_cast<int64_t>(weight)) && size > 0)
        sum += std::sqrt(size / (12 * kErrorBits)), ++count;
    });
    const double mean = std::max(sum / count, 0.1);
    coarse.bits_per_step = static_cast<float>(std::log2(1 + 1 / mean));
    coarse.bits_per_sign = static_cast<float>(1 / (1 + mean));
  }

  const Compressor& owner_;
  const Graph& graph_;
  double per_cycle_ = 0;
  double harm_per_cost_ = 0;
  // The next three are by node.
  std::vector<double> bits_;
  std::vector<double> per_bit_;
  std::vector<double> of_work_;
  /// By node and output channel, the bits that a weight's squared error is worth.
  std::map<size_t, std::vector<double>> sizes_;
  Coarsenings result_;
};

Compressor::Compressor(Engine engine, const CostModel& costs)
    : engine_(std::move(engine)), cycles_per_bit_(costs.per_weight_byte / 8) {
  const Graph& graph = engine_.exact();
  if (has_state(graph)) return;
  layers_ = measure_sensitivities(graph, engine_.samples(), engine_.machine());
  orders_ = find_drop_orders(graph, layers_, engine_.machine().pool);
  find_sparse_forms(costs);
  for (auto& [node, layer] : layers_) layer.systems.clear();
}

/// The target is asked what each layer takes as it is, and with half of its weights pruned.
void Compressor::find_sparse_forms(const CostModel& costs) {
  const Graph& graph = engine_.exact();
  Choices choices = engine_.choices({});
  choices.rounds_anew = true;
  Draft draft = engine_.sketch(choices);
  const std::vector<CostModel::NodeCost> dense = costs.of_nodes(draft.graph);
  for (const std::optional<size_t>& form : draft.forms)
    cycles_.push_back(form ? dense[*form].cycles : 0);
  for (const auto& [source, integer] : draft.layers) {
    Value& weights = draft.graph.values[draft.graph.nodes[integer].inputs[1]];
    const auto layer = layers_.find(source);
    if (layer == layers_.end() || layer->second.systems.size() > 1 ||
        weights.type.dtype != DType::I8 || weights.type.shape.back() % 4 != 0)
      continue;
    const Coarsening coarse{
        .is_pruned = weakest_two_in_four(graph.values[graph.nodes[source].inputs[1]].constant(),
                                         layer->second)};
    weights.data = std::make_shared<TensorBytes>(*weights.data);
    coarse.clear_zeros(weights.constant().as<int8_t>());
    sparse_forms_[source].is_pruned = coarse.is_pruned;
  }
  const std::vector<CostModel::NodeCost> sparse = costs.of_nodes(draft.graph);
  for (auto& [node, form] : sparse_forms_) form.cycles = sparse[draft.forms[node].value()].cycles;
  std::erase_if(sparse_forms_,
                [&](const auto& one) { return one.second.cycles > 0.9 * cycles_[one.first]; });
}

Engine Compressor::engine_for(const Compression& compression) const {
  return engine_.compressing(compression,
                             has_work() ? Allocation(*this, compression).run() : Coarsenings());
}

}  // namespace tg::quant
