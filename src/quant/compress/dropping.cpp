#include "quant/compress/dropping.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "passes/channel_groups.hpp"

namespace tg::quant {
namespace {

/// One block of a reader's weights, as channels are taken from it.
class Surgery {
 public:
  Surgery(const System& system, const Sensitivity& layer, const Tensor& weights, int64_t count)
      : inverse_(system.size(), system.size()),
        weights_(system.size(), std::ssize(layer.harms)),
        by_channel_(count) {
    for (int64_t i = 0; i < system.size(); ++i) {
      inverse_[i][i] = 1;
      by_channel_[system.indices[i] % count].push_back(i);
    }
    system.back_substitute(system.lower.transposed(), inverse_,
                           [](int64_t, int64_t, float best) { return best; });
    ThreadPool alone(1);
    inverse_ = product(inverse_, inverse_.transposed(), alone);
    const Reals numbers(weights);
    const int64_t length = std::ssize(numbers) / weights_.columns;
    for (int64_t filter = 0; filter < weights_.columns; ++filter) {
      const auto factor =
          static_cast<float>(std::sqrt(layer.harms[filter] * system.variance_per_moment));
      for (int64_t i = 0; i < system.size(); ++i)
        weights_[i][filter] = factor * numbers[filter * length + system.indices[i]];
    }
  }

  double harm(int64_t channel) const {
    const std::vector<int64_t>& own = by_channel_[channel];
    Matrix inverse(std::ssize(own), std::ssize(own));
    Matrix weights(std::ssize(own), weights_.columns);
    for (int64_t i = 0; i < inverse.rows; ++i) {
      for (int64_t j = 0; j < inverse.rows; ++j) inverse[i][j] = inverse_[own[i]][own[j]];
      std::copy_n(weights_[own[i]], weights.columns, weights[i]);
    }
    double sum = 0;
    for (int64_t i = 0; i < inverse.rows; ++i) sum += eliminate(inverse, weights, i);
    return sum;
  }

  void drop(int64_t channel) {
    for (const int64_t i : by_channel_[channel]) eliminate(inverse_, weights_, i);
  }

 private:
  /// Sets row `gone` of the weights to zero, lets the others make up for it, and gives the harm.
  static double eliminate(Matrix& inverse, Matrix& weights, int64_t gone) {
    const float pivot = inverse[gone][gone];
    if (!(pivot > 0)) return INFINITY;
    for (int64_t i = 0; i < inverse.rows; ++i) {
      const float share = inverse[i][gone] / pivot;
      if (i == gone || share == 0) continue;
      for (Matrix* matrix : {&inverse, &weights}) {
        const float* from = (*matrix)[gone];
        float* to = (*matrix)[i];
        for (int64_t j = 0; j < matrix->columns; ++j) to[j] -= share * from[j];
      }
      inverse[i][gone] = 0;
    }
    std::fill_n(inverse[gone], inverse.columns, 0.0F);
    return ops::dot<float>(weights[gone], weights[gone], weights.columns) / pivot;
  }

  Matrix inverse_;  ///< Of the system's matrix, over the weights that are left.
  Matrix weights_;  ///< By unknown and filter, scaled by the root of the filter's harm.
  std::vector<std::vector<int64_t>> by_channel_;
};

void order_channels(DropOrder& order, const Graph& graph,
                    const std::map<size_t, Sensitivity>& layers) {
  constexpr double kMostHarm = 0.1;
  std::vector<Surgery> blocks;
  for (const size_t reader : order.readers) {
    const Sensitivity& layer = layers.at(reader);
    for (const System& system : layer.systems[0])
      blocks.emplace_back(system, layer, graph.values[graph.nodes[reader].inputs[1]].constant(),
                          order.count);
  }
  const auto harm_of = [&](int64_t channel) {
    double sum = 0;
    for (const Surgery& block : blocks) sum += block.harm(channel);
    return std::isnan(sum) ? INFINITY : sum;
  };
  std::set<std::pair<double, int64_t>> waiting;
  for (int64_t channel = 0; channel < order.count; ++channel)
    waiting.emplace(harm_of(channel), channel);
  // Harms mostly grow as other channels go, so only the least is worked out again.
  for (double total = 0; std::ssize(waiting) > passes::kChannelGranule;) {
    const int64_t channel = waiting.extract(waiting.begin()).value().second;
    const double harm = harm_of(channel);
    if (harm > 1.1 * waiting.begin()->first) {
      waiting.emplace(harm, channel);
      continue;
    }
    if ((total += harm) > kMostHarm) break;
    for (Surgery& block : blocks) block.drop(channel);
    order.drops.push_back({channel, harm});
  }
}

}  // namespace

std::vector<DropOrder> find_drop_orders(const Graph& graph,
                                        const std::map<size_t, Sensitivity>& layers,
                                        ThreadPool& pool) {
  using Role = passes::ChannelGroups::Role;
  const passes::ChannelGroups groups(graph, [](const TensorType& type) {
    return type.dtype == DType::F32 && passes::has_channels(type);
  });
  std::map<ValueId, DropOrder> by_leader;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (groups.role(index) == Role::Opaque) continue;
    by_leader[groups.leader(node.outputs[0])].writers.push_back(index);
    if (groups.role(index) == Role::Mixing)
      by_leader[groups.leader(node.inputs[0])].readers.push_back(index);
  }
  std::vector<DropOrder> orders;
  for (auto& [leader, order] : by_leader) {
    order.count = groups.count(leader);
    if (order.count > passes::kChannelGranule && !order.readers.empty() &&
        std::ranges::all_of(order.readers, [&](size_t node) { return layers.contains(node); }))
      orders.push_back(std::move(order));
  }
  pool.parallel_for(std::ssize(orders),
                    [&](int64_t index, int) { order_channels(orders[index], graph, layers); });
  return orders;
}

}  // namespace tg::quant
