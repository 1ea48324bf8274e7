#include "quant/methods/tune.hpp"

#include <cmath>

#include "base/math.hpp"
#include "quant/accumulator.hpp"
#include "quant/calibrate/walk.hpp"
#include "quant/methods/patches.hpp"
#include "quant/methods/system.hpp"
#include "quant/steps.hpp"

namespace tg::quant {
namespace {

/// What is to be fitted, and the results.
struct Layer {
  const Taps& taps;
  const Patches& patches;
  const Batch& exact;
  const Batch& rounded;
  std::span<const float> weights;
  const WeightGrid& grid;
  const Coarsening& coarse;
  bool compensates;
  bool corrects_bias;
  /// At first the nearest.
  std::span<int8_t> stored;
  /// By output channel, the mean of the error that is left, and the variance of that mean.
  std::span<double> shifts;
  std::span<double> doubts;
};

/// Fits the filters of one group of a layer.
class Fit {
 public:
  Fit(const Layer& layer, int64_t group, ThreadPool& pool)
      : layer_(layer),
        group_(group),
        first_(group * layer.taps.channels_per_group()),
        pool_(pool),
        left_(layer.patches.rows(), layer.taps.channels_per_group()) {}

  void run() {
    const std::vector<std::vector<int64_t>> blocks = blocks_of(layer_.taps);
    for (const std::vector<int64_t>& block : blocks) {
      Matrix error = layer_.patches.gather(layer_.exact, group_, block, pool_);
      const Matrix x = layer_.patches.gather(layer_.rounded, group_, block, pool_);
      for (size_t i = 0; i < x.numbers.size(); ++i) {
        const float difference = error.numbers[i] - x.numbers[i];
        error.numbers[i] = std::abs(difference) < kHuge ? difference : 0;
      }
      add_product(error, block_weights(block), left_, pool_);
    }
    tame_rare_errors();
    // Later blocks see what earlier ones left.
    for (const std::vector<int64_t>& block : blocks) round_block(block);
    const std::vector<double> means = left_.column_means();
    const auto rows = static_cast<double>(left_.rows);
    for (int64_t column = 0; column < left_.columns; ++column)
      layer_.shifts[first_ + column] = means[column];
    for (int64_t row = 0; row < left_.rows; ++row) {
      for (int64_t column = 0; column < left_.columns; ++column) {
        const double away = left_[row][column] - means[column];
        layer_.doubts[first_ + column] += away * away / (rows * std::max(rows - 1, 1.0));
      }
    }
  }

 private:
  /// The few rows that a range clipped, or that carry a transformer's huge numbers, have errors
  /// that would steer the whole fit. They count only as somewhat worse than most (Huber's rule).
  void tame_rare_errors() {
    constexpr float kMostTimes = 9;
    std::vector<float> energies;
    for (int64_t row = 0; row < left_.rows; ++row)
      energies.push_back(ops::dot<float>(left_[row], left_[row], left_.columns));
    std::vector<float> sorted = energies;
    const auto upper_quartile = sorted.begin() + left_.rows * 3 / 4;
    std::ranges::nth_element(sorted, upper_quartile);
    const float most = kMostTimes * *upper_quartile;
    for (int64_t row = 0; row < left_.rows && most > 0; ++row) {
      if (energies[row] <= most) continue;
      for (float& error : std::span(left_[row], left_.columns))
        error *= std::sqrt(most / energies[row]);
    }
  }

  int64_t place(int64_t column, int64_t index) const {
    return (first_ + column) * layer_.taps.filter_size() + index;
  }

  Matrix block_weights(std::span<const int64_t> block) const {
    Matrix result(left_.columns, std::ssize(block));
    for (int64_t column = 0; column < result.rows; ++column) {
      for (int64_t i = 0; i < result.columns; ++i)
        result[column][i] = layer_.weights[place(column, block[i])];
    }
    return result.transposed();
  }

  /// How far the stored weight is from the float one.
  float change(int64_t column, int64_t index) const {
    const float scale = layer_.grid.encoding().quant.scale(first_ + column);
    return scale * static_cast<float>(layer_.stored[place(column, index)]) -
           layer_.weights[place(column, index)];
  }

  void round_block(std::span<const int64_t> block) {
    const Matrix x = layer_.patches.gather(layer_.rounded, group_, block, pool_);
    if (layer_.compensates) compensate(block, x);
    Matrix undone(left_.columns, x.columns);
    for (int64_t column = 0; column < undone.rows; ++column) {
      for (int64_t i = 0; i < undone.columns; ++i) undone[column][i] = -change(column, block[i]);
    }
    add_product(x, undone.transposed(), left_, pool_);
  }

  void compensate(std::span<const int64_t> block, const Matrix& x) {
    constexpr int64_t kWidth = 64;
    // The bias will take the mean error, so the weights need not.
    const std::optional<System> system = System::of(x, block, layer_.taps, layer_.corrects_bias,
                                                    layer_.coarse.is_dropped, &left_, pool_);
    if (!system) return;
    const Matrix upper = system->lower.transposed();
    pool_.parallel_for(ceil_div(left_.columns, kWidth), [&](int64_t task, int) {
      solve(*system, upper, task * kWidth, std::min(kWidth, left_.columns - task * kWidth));
    });
  }

  /// Rounds the weights of `width` filters from `first` on.
  void solve(const System& system, const Matrix& upper, int64_t first, int64_t width) {
    Matrix own(system.size(), width);
    std::vector<float> sums(width);
    for (int64_t i = 0; i < system.size(); ++i) {
      std::ranges::fill(sums, 0);
      ops::add_products(system.lower[i], own[0], i, width, width, sums.data());
      for (int64_t j = 0; j < width; ++j)
        own[i][j] = (system.pulls[i][first + j] - sums[j]) / system.lower[i][i];
    }
    system.back_substitute(upper, own, [&](int64_t i, int64_t j, float best_change) {
      const int64_t index = system.indices[i];
      const int64_t at = place(first + j, index);
      const int64_t channel = first_ + first + j;
      const float wanted = layer_.weights[at] + best_change;
      // A pruned weight stays zero, which NPUs skip or store in less room.
      if (std::isfinite(wanted) && layer_.weights[at] != 0 && !layer_.coarse.is_zero(at)) {
        const float scale = layer_.grid.encoding().quant.scale(channel);
        layer_.stored[at] = layer_.grid.nearest(
            layer_.coarse.shrunk(wanted, channel, scale, system.innovation(i)), channel, index);
      }
      return change(first + j, index);
    });
  }

  const Layer& layer_;
  int64_t group_;
  int64_t first_;  ///< Output channel.
  ThreadPool& pool_;
  Matrix left_;  ///< R: by row and output channel.
};

/// Adds the shifts, less the share of them that is chance (James and Stein's shrinkage).
void correct(std::vector<float>& bias, const Layer& layer) {
  double signal = 0;
  double chance = 0;
  for (size_t i = 0; i < bias.size(); ++i)
    signal += layer.shifts[i] * layer.shifts[i], chance += layer.doubts[i];
  if (layer.patches.rows() < 2 || !(signal > chance) || !std::isfinite(signal)) return;
  for (size_t i = 0; i < bias.size(); ++i)
    bias[i] += static_cast<float>((1 - chance / signal) * layer.shifts[i]);
}

}  // namespace

void tune(Draft& draft, const Graph& source, const Choices& choices, const Recipe& recipe,
          const Coarsenings& coarsenings, const Samples& samples, const Machine& machine) {
  const bool fits = recipe.compensate_rounding || recipe.correct_bias;
  if (!(fits || machine.arithmetic.can_saturate()) || draft.layers.empty() || !can_walk(source))
    return;
  Graph& graph = draft.graph;
  const Uses uses(source);
  const Samples taken = spread(samples, Walk::width(source));
  Walk exact(source, taken, machine);
  Walk rounded(graph, taken, machine);
  const Coarsening unchanged;
  // The steps of an unrolled layer keep one set of weights and biases.
  std::vector<bool> is_step(source.nodes.size());
  for (const std::vector<int>& nodes : repeated_layers(source)) {
    for (const int index : nodes) is_step[index] = true;
  }
  int64_t done = 0;
  for (const Draft::Layer& indices : draft.layers) {
    machine.report("Rounding weights", done++, std::ssize(draft.layers));
    const Node& original = source.nodes[indices.source];
    Node& node = graph.nodes[indices.integer];
    if (source.values[original.inputs[0]].is_constant() ||
        graph.type(node.outputs[0]).elements() == 0 ||
        (is_step[indices.source] && !machine.arithmetic.can_saturate()))
      continue;
    exact.advance_to(indices.source);
    const bool weight_only = choices.format(indices.source).weight_only;
    const bool adds_floats = weight_only || choices.has_float_sums;
    const size_t reader = indices.integer - (adds_floats && !weight_only ? 1 : 0);
    rounded.advance_to(reader);
    const Batch& inputs = rounded.at(graph.nodes[reader].inputs[0]);
    const Tensor weights = source.values[original.inputs[1]].constant();
    std::vector<float> bias = bias_of(source, original);
    const auto own = coarsenings.find(indices.source);
    const Coarsening& coarse = own != coarsenings.end() ? own->second : unchanged;
    LayerScales scales{inputs[0].type, adds_floats ? 0 : graph.type(node.outputs[0]).quant->scale(),
                       weight_only ? std::vector<double>()
                                   : least_weight_scales(source, original, inputs, machine)};
    coarse.widen(scales.least);
    const WeightGrid grid(weights, bias, scales, choices.scheme,
                          choices.format(indices.source).weight_bits);
    const Tensor stored = grid.round(weights);
    coarse.clear_zeros(stored.as<int8_t>());
    // Layers that share their weights go on sharing them.
    const bool is_shared = uses.readers[original.inputs[1]].size() > 1;
    const bool compensates = recipe.compensate_rounding && !is_shared;
    if (fits) {
      const Taps taps(source, original);
      const Patches patches(taps, taken.count());
      const Reals numbers(weights);
      std::vector<double> shifts(bias.size());
      std::vector<double> doubts(bias.size());
      const Layer layer{taps,
                        patches,
                        exact.at(original.inputs[0]),
                        inputs,
                        numbers,
                        grid,
                        coarse,
                        compensates,
                        recipe.correct_bias,
                        stored.as<int8_t>(),
                        shifts,
                        doubts};
      for_each_group(taps, machine.pool,
                     [&](int64_t group, ThreadPool& pool) { Fit(layer, group, pool).run(); });
      if (recipe.correct_bias) correct(bias, layer);
    }
    const Value old = graph.values[node.inputs[1]];
    if (is_shared && stored.type != (old.origin ? old.origin->type : old.type))
      node.inputs[1] = graph.add_value({}, {});
    graph.values[node.inputs[1]] = weights_value(old.name, stored, adds_floats);
    const Tensor own_bias = adds_floats ? Tensor::from_floats({std::ssize(bias)}, bias)
                                        : encode_bias(bias, scales.input, grid.encoding().quant);
    graph.values[node.inputs[2]].type = own_bias.type;
    graph.values[node.inputs[2]].data = own_bias.storage;
  }
  machine.report("Rounding weights", done, done);
}

}  // namespace tg::quant
