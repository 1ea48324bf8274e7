#include "quant/methods/equalise.hpp"

#include <cmath>
#include <utility>

#include "graph/ops/binary.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/unary.hpp"
#include "graph/taps.hpp"
#include "quant/methods/channels.hpp"
#include "quant/methods/matrix.hpp"

// A tensor's noise is its step squared, times how much each channel matters to the outputs. With an
// 8-norm in place of the maximum that sets a step, the sum over all tensors is smooth, and convex
// in the logarithms of the factors. Its slope for one factor is a sum of terms that push it up and
// terms that push it down, and each round moves the factor towards where they balance.
namespace tg::quant {
namespace {

using Role = ChannelClasses::Role;
using Doubles = std::vector<double>;

constexpr int kRounds = 60;
constexpr double kPace = 1.0 / 14;
/// The share of the weights' noise that is left once their rounding is compensated.
constexpr double kLeftOfRounding = 0.5;

double square(double x) { return x * x; }
double eighth_power(double x) { return square(square(square(x))); }
double eighth_root(double x) { return std::sqrt(std::sqrt(std::sqrt(x))); }

/// A layer's weights by output and input channel.
struct Filters {
  Filters(const Graph& graph, const Node& node)
      : taps(graph, node), peaks(taps.channels), powers(taps.channels, taps.depth) {
    const Reals weights(graph.values[node.inputs[1]].constant());
    for (int64_t out = 0; out < taps.channels; ++out) {
      float* row = powers[out];
      for (int64_t tap = 0; tap < taps.taps; ++tap) {
        const float* own = &weights[(out * taps.taps + tap) * taps.depth];
        for (int64_t i = 0; i < taps.depth; ++i) row[i] = std::max(row[i], std::abs(own[i]));
      }
      peaks[out] = *std::max_element(row, row + taps.depth);
      for (int64_t i = 0; i < taps.depth; ++i)
        row[i] =
            row[i] > 1e-4 * peaks[out] ? static_cast<float>(eighth_power(row[i] / peaks[out])) : 0;
    }
  }

  int64_t first_input(int64_t out) const { return out / taps.channels_per_group() * taps.depth; }

  Taps taps;
  Doubles peaks;
  Matrix powers;  ///< The powers of the largest tap over the channel's peak.
};

/// The pushes on some slots' factors.
struct Pushes {
  explicit Pushes(size_t count) : up(count), down(count) {}
  Doubles up;
  Doubles down;
};

class Equaliser {
 public:
  Equaliser(Graph& graph, Statistics& statistics, const Choices& choices)
      : graph_(graph),
        statistics_(statistics),
        choices_(choices),
        classes_(graph, statistics, choices),
        factors_(classes_.slots(), 1),
        matters_(classes_.slots()) {}

  void run(ThreadPool& pool) {
    weigh_channels();
    find_terms();
    for (int round = 0; round < kRounds; ++round) move(pool);
    for (size_t index = 0; index < graph_.nodes.size(); ++index)
      apply(graph_.nodes[index], classes_.roles[index]);
    for (ValueId id = 0; id < std::ssize(statistics_); ++id) {
      for (int32_t i = 0; i < classes_.channels(id); ++i) {
        Channel& channel = statistics_[id].channels[i];
        const double factor = of(factors_, id)[i];
        channel = {channel.range.times(static_cast<float>(factor)), channel.mean * factor,
                   channel.mean_square * factor * factor};
      }
    }
  }

 private:
  struct Activation {
    ValueId id;
    Doubles highs;
    Doubles lows;  ///< Negated.
  };
  struct Layer {
    const Node& node;
    Filters filters;
    double noise;  ///< The noise of a weight, if the largest is 1.
  };

  std::span<double> of(Doubles& by_slot, ValueId id) const {
    return std::span(by_slot).subspan(classes_.first_slot(id), classes_.channels(id));
  }

  /// With a part of the mean, since not all of its effect is constant.
  double energy(ValueId id, int64_t channel) const {
    const Channel& seen = statistics_[id].channels[channel];
    return seen.variance() + 0.1 * seen.mean_square + 1e-30;
  }

  /// The share of a layer's sums that get past its ReLU, were they normal.
  double activity(const Node& node, int64_t channel) const {
    const Channel& seen = statistics_[node.outputs[0]].channels[channel];
    if (bounds_of(*node.op)->min != 0) return 1;
    return std::clamp(1.6 * square(seen.mean) / (seen.mean_square + 1e-30), 0.02, 1.0);
  }

  /// Carries backwards what a unit of noise in each channel adds to the outputs' relative noise,
  /// as if the noises of channels were independent.
  void weigh_channels() {
    for (const ValueId id : graph_.outputs) spread_over(id, 1);
    for (size_t index = graph_.nodes.size(); index-- > 0;) {
      const Node& node = graph_.nodes[index];
      double stake = 0;
      for (const ValueId id : node.outputs) stake += settle(id);
      for (const auto& [from, to] : classes_.links[index]) matters_[from] += matters_[to];
      if (classes_.roles[index] == Role::Passes) continue;
      if (classes_.roles[index] == Role::Absorbs && has_weights(node)) {
        weigh_inputs(node);
        continue;
      }
      const bool is_by_channel = node.as<ops::Binary>() || node.as<ops::Unary>();
      for (const ValueId id : node.inputs) {
        const ValueId y = node.outputs.empty() ? id : node.outputs[0];
        if (!is_by_channel || classes_.channels(id) != classes_.channels(y)) {
          spread_over(id, stake);
          continue;
        }
        for (int32_t i = 0; i < classes_.channels(id); ++i)
          of(matters_, id)[i] += of(matters_, y)[i] * energy(y, i) / energy(id, i);
      }
    }
  }

  void spread_over(ValueId id, double stake) {
    double total = 0;
    for (int32_t i = 0; i < classes_.channels(id); ++i) total += energy(id, i);
    for (double& matter : of(matters_, id)) matter += stake / total;
  }

  /// Gives the harm of losing the whole value, and lets every channel matter a little.
  double settle(ValueId id) {
    double stake = 0;
    for (int32_t i = 0; i < classes_.channels(id); ++i)
      stake += of(matters_, id)[i] * energy(id, i);
    if (!std::isnormal(stake) || stake < 1e-100 || stake > 1e100) {
      std::ranges::fill(of(matters_, id), 0);
      spread_over(id, stake = 1);
    }
    spread_over(id, 0.02 * stake);
    return stake;
  }

  void weigh_inputs(const Node& node) {
    const Taps taps(graph_, node);
    const Reals weights(graph_.values[node.inputs[1]].constant());
    const float* next = weights.data();
    for (int64_t out = 0; out < taps.channels; ++out) {
      const double matter = of(matters_, node.outputs[0])[out] * activity(node, out);
      double* inputs = &of(matters_, node.inputs[0])[out / taps.channels_per_group() * taps.depth];
      for (int64_t tap = 0; tap < taps.taps; ++tap) {
        for (int64_t i = 0; i < taps.depth; ++i) inputs[i] += matter * square(*next++);
      }
    }
  }

  void find_terms() {
    std::vector<bool> is_rounded(graph_.values.size());
    std::vector<bool> is_copy(graph_.values.size());
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      const Format format = choices_.format(index);
      const Treatment treatment = treatment_of(graph_, node);
      if (!is_integer(format.activations) || treatment == Treatment::Keep) continue;
      if (has_weights(node) && classes_.roles[index] == Role::Absorbs) {
        layers_.push_back({node, Filters(graph_, node),
                           kLeftOfRounding / square((1 << (format.weight_bits - 1)) - 1)});
      }
      if (format.activations == Precision::Int16) continue;
      for (const ValueId id : node.inputs) is_rounded[id] = true;
      is_rounded[node.outputs[0]] = !choices_.has_float_sums;
      is_copy[node.outputs[0]] = treatment == Treatment::Moving && !node.as<ops::Concat>();
    }
    for (ValueId id = 0; id < std::ssize(graph_.values); ++id) {
      if (is_rounded[id] && !is_copy[id] && classes_.channels(id) > 1)
        activations_.push_back(activation(id));
    }
  }

  /// A channel that has shown little in few numbers may show more, so each gets a part of the
  /// typical channel's range.
  Activation activation(ValueId id) const {
    const Observed& seen = statistics_[id];
    Activation term{id};
    for (const Channel& channel : seen.channels) {
      term.highs.push_back(channel.range.with_zero().max);
      term.lows.push_back(-channel.range.with_zero().min);
    }
    Doubles doubts;
    for (const Channel& channel : seen.channels) {
      // After a ReLU, only the numbers that got past it tell of the range.
      const double active =
          channel.range.min < 0 ? 1 : square(channel.mean) / (channel.mean_square + 1e-30);
      doubts.push_back(
          std::min(0.05 + 8 / std::sqrt(active * static_cast<double>(seen.rows) + 1), 2.0));
    }
    for (Doubles* ends : {&term.highs, &term.lows}) {
      Doubles shown = *ends;
      std::erase(shown, 0.0);
      if (shown.empty()) continue;
      const auto middle = shown.begin() + std::ssize(shown) / 2;
      std::ranges::nth_element(shown, middle);
      for (size_t i = 0; i < doubts.size(); ++i)
        (*ends)[i] = std::hypot((*ends)[i], doubts[i] * *middle);
    }
    return term;
  }

  Pushes pushes_of(const Activation& term) {
    const std::span<const double> factors = of(factors_, term.id);
    const std::span<const double> matters = of(matters_, term.id);
    Pushes pushes(factors.size());
    double width = 0;
    for (const Doubles* ends : {&term.highs, &term.lows}) {
      double sum = 0;
      for (size_t i = 0; i < factors.size(); ++i) sum += eighth_power(factors[i] * (*ends)[i]);
      const double end = eighth_root(sum);
      for (size_t i = 0; sum > 0 && i < factors.size(); ++i)
        pushes.down[i] += end * eighth_power(factors[i] * (*ends)[i]) / sum;
      width += end;
    }
    double noise = 0;
    for (size_t i = 0; i < factors.size(); ++i)
      noise += pushes.up[i] = square(width / UINT8_MAX / factors[i]) * matters[i];
    for (double& push : pushes.down) push *= width > 0 ? noise / width : 0;
    return pushes;
  }

  /// On the input's slots, and then on the output's.
  Pushes pushes_of(const Layer& layer) {
    const Filters& filters = layer.filters;
    const Taps& taps = filters.taps;
    const ValueId x = layer.node.inputs[0];
    const std::span<const double> in = of(factors_, x);
    const std::span<const double> out = of(factors_, layer.node.outputs[0]);
    const bool is_shared = choices_.scheme.weights == Granularity::PerTensor;
    Pushes pushes(in.size() + out.size());
    if (!is_shared && taps.depth == 1) return pushes;
    Doubles inverse_powers(in.size());
    Doubles energies(in.size());
    Doubles group_energies(taps.groups);
    for (int64_t i = 0; i < std::ssize(in); ++i) {
      inverse_powers[i] = eighth_power(1 / in[i]);
      energies[i] = static_cast<double>(taps.taps) * energy(x, i) * square(in[i]);
      group_energies[i / taps.depth] += energies[i];
    }
    // By output channel, the 8-norm of its scaled weights to the 8th.
    Doubles norms(out.size());
    double shared_norm = 0;
    for (int64_t o = 0; o < taps.channels; ++o) {
      for (int64_t i = 0; i < taps.depth; ++i)
        norms[o] += filters.powers[o][i] * inverse_powers[filters.first_input(o) + i];
      shared_norm += norms[o] *= eighth_power(filters.peaks[o] * out[o]);
    }
    Doubles noises(out.size());
    Doubles group_noises(taps.groups);
    double all_noise = 0;
    for (int64_t o = 0; o < taps.channels; ++o) {
      const int64_t group = o / taps.channels_per_group();
      noises[o] = layer.noise * square(eighth_root(is_shared ? shared_norm : norms[o]) / out[o]) *
                  group_energies[group] * of(matters_, layer.node.outputs[0])[o] *
                  activity(layer.node, o);
      group_noises[group] += noises[o];
      all_noise += noises[o];
    }
    for (int64_t i = 0; i < std::ssize(in); ++i)
      pushes.down[i] = group_noises[i / taps.depth] * energies[i] / group_energies[i / taps.depth];
    for (int64_t o = 0; o < taps.channels; ++o) {
      if (norms[o] == 0) continue;
      const double through_step = is_shared ? all_noise * norms[o] / shared_norm : noises[o];
      if (is_shared)
        pushes.up[in.size() + o] = noises[o], pushes.down[in.size() + o] = through_step;
      const double per_power = through_step * eighth_power(filters.peaks[o] * out[o]) / norms[o];
      double* up = &pushes.up[filters.first_input(o)];
      for (int64_t i = 0; i < taps.depth; ++i) up[i] += per_power * filters.powers[o][i];
    }
    for (size_t i = 0; i < in.size(); ++i) pushes.up[i] *= inverse_powers[i];
    return pushes;
  }

  void move(ThreadPool& pool) {
    std::vector<Pushes> by_layer(layers_.size(), Pushes(0));
    pool.parallel_for(std::ssize(layers_),
                      [&](int64_t i, int) { by_layer[i] = pushes_of(layers_[i]); });
    Pushes by_class(factors_.size());
    const auto add = [&](const Pushes& pushes, size_t first, ValueId id) {
      for (int32_t i = 0; i < classes_.channels(id); ++i) {
        const int32_t leader = classes_.class_by_slot[classes_.first_slot(id) + i];
        by_class.up[leader] += pushes.up[first + i];
        by_class.down[leader] += pushes.down[first + i];
      }
    };
    for (const Activation& term : activations_) add(pushes_of(term), 0, term.id);
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Node& node = layers_[i].node;
      add(by_layer[i], 0, node.inputs[0]);
      add(by_layer[i], classes_.channels(node.inputs[0]), node.outputs[0]);
    }
    for (size_t slot = 0; slot < factors_.size(); ++slot) {
      const int32_t leader = classes_.class_by_slot[slot];
      const double ratio = by_class.up[leader] / by_class.down[leader];
      if (!std::isnormal(ratio)) continue;
      const double moved = factors_[slot] * std::pow(std::clamp(ratio, 1e-4, 1e4), kPace);
      factors_[slot] = classes_.limits[leader].clamp(static_cast<float>(moved));
    }
  }

  /// Gives the node a copy of constant operand `index`, with a last axis of `channels` if it has
  /// none so long, and each element times `factor` of its row and its place in that row.
  template <class Factor>
  void scale_operand(Node& node, size_t index, int64_t channels, const Factor& factor) {
    const Value value = graph_.values[node.inputs[index]];
    const Reals numbers(value.constant());
    Shape shape = value.type.shape.empty() ? Shape{1} : value.type.shape;
    const int64_t own = std::exchange(shape.back(), channels);
    const Tensor scaled = Tensor::zeros({DType::F32, shape});
    const std::span<float> results = scaled.as<float>();
    bool has_changed = false;
    for (int64_t row = 0; row < std::ssize(results) / channels; ++row) {
      for (int64_t i = 0; i < channels; ++i) {
        const double times = factor(row, i);
        results[row * channels + i] =
            static_cast<float>(numbers[row * own + (own > 1 ? i : 0)] * times);
        has_changed |= times != 1;
      }
    }
    if (!has_changed) return;
    // A constant that others read has to stay.
    if (readers_[node.inputs[index]].size() > 1) {
      node.inputs[index] = graph_.add_constant(value.name, scaled);
    } else {
      graph_.values[node.inputs[index]] = {value.name, scaled.type, scaled.storage};
    }
  }

  void apply(Node& node, Role role) {
    if (role == Role::Blocks) return;
    const std::span<const double> out = of(factors_, node.outputs[0]);
    const auto as_output = [&](int64_t, int64_t i) { return out[i]; };
    if (role == Role::Absorbs) {
      const std::span<const double> in = of(factors_, node.inputs[0]);
      if (!has_weights(node))
        return scale_operand(node, 1, std::ssize(out),
                             [&](int64_t, int64_t i) { return out[i] / in[i]; });
      const Taps taps(graph_, node);
      const int64_t rows_per_group = taps.taps * taps.channels_per_group();
      scale_operand(node, 1, taps.depth, [&](int64_t row, int64_t i) {
        return out[row / taps.taps] / in[row / rows_per_group * taps.depth + i];
      });
      if (node.inputs.size() > 2) scale_operand(node, 2, taps.channels, as_output);
      return;
    }
    using enum ops::Binary::Kind;
    const auto* binary = node.as<ops::Binary>();
    if (role == Role::Passes &&
        (!binary || binary->kind == Mul || binary->kind == Div || binary->kind == Prelu))
      return;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (graph_.values[node.inputs[i]].is_constant())
        scale_operand(node, i, std::ssize(out), as_output);
    }
  }

  Graph& graph_;
  Statistics& statistics_;
  const Choices& choices_;
  const ChannelClasses classes_;
  const std::vector<std::vector<int>> readers_ = Uses(graph_).readers;
  // By slot.
  Doubles factors_;
  Doubles matters_;
  std::vector<Activation> activations_;
  std::vector<Layer> layers_;
};

}  // namespace

void equalise(Graph& graph, Statistics& statistics, const Choices& choices, ThreadPool& pool) {
  Equaliser(graph, statistics, choices).run(pool);
  statistics.resize(graph.values.size());
}

}  // namespace tg::quant
