#include "quant/methods/tune.hpp"

#include <cmath>
#include <numeric>
#include <random>

#include "base/math.hpp"
#include "graph/ops/products.hpp"
#include "graph/taps.hpp"
#include "quant/accumulator.hpp"
#include "quant/calibrate/walk.hpp"
#include "quant/methods/matrix.hpp"

// With patches X of rounded inputs in rows, and the error R that is left in the results, a change D
// of the weights should minimise |R - X D|^2 + ridge |D|^2. With L L' = X'X + ridge, that is
// |L' D - Z|^2 for Z = L^-1 X'R. Back substitution solves it one weight at a time; rounding each as
// it is found (Babai's nearest plane, as in GPTQ) lets the remaining ones make up for its error.
namespace tg::quant {
namespace {

/// Weights of a filter that are solved together. Later blocks see what earlier ones left.
constexpr int64_t kLargestBlock = 1024;
constexpr double kWorkPerLayer = 3e10;
constexpr int64_t kMostResults = 48 << 20;

/// Some rows of a layer's patches, spread over all samples.
class Patches {
 public:
  Patches(const Taps& taps, int64_t samples) : taps_(taps) {
    constexpr int64_t kWorkToGather = 400;
    const int64_t work_per_row =
        taps.filter_size() *
        (taps.groups * (std::min(taps.filter_size(), kLargestBlock) + kWorkToGather) +
         3 * taps.channels);
    const auto affordable = static_cast<int64_t>(kWorkPerLayer / static_cast<double>(work_per_row));
    const int64_t all = taps.rows * samples;
    const int64_t count =
        std::min({all, std::clamp<int64_t>(affordable, 8192, 32768),
                  std::max<int64_t>(kMostResults / std::max(taps.channels, taps.taps), 16)});
    std::mt19937 random(0);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t first = i * all / count;
      const int64_t row = first + static_cast<int64_t>(random()) % ((i + 1) * all / count - first);
      samples_.push_back(row / taps.rows);
      for (int64_t tap = 0; tap < taps.taps; ++tap)
        offsets_.push_back(taps.offset(row % taps.rows, tap));
    }
  }

  int64_t rows() const { return std::ssize(samples_); }

  /// The real numbers that weights `indices` of a group's filters meet.
  Matrix gather(const Batch& batch, int64_t group, std::span<const int64_t> indices,
                ThreadPool& pool) const {
    switch (batch[0].type.dtype) {
      case DType::I8:
        return gather_as<int8_t>(batch, group, indices, pool);
      case DType::U8:
        return gather_as<uint8_t>(batch, group, indices, pool);
      case DType::I16:
        return gather_as<int16_t>(batch, group, indices, pool);
      default:
        return gather_as<float>(batch, group, indices, pool);
    }
  }

 private:
  template <class T>
  Matrix gather_as(const Batch& batch, int64_t group, std::span<const int64_t> indices,
                   ThreadPool& pool) const {
    constexpr int64_t kRowsPerTask = 512;
    const std::optional<Quantisation>& quant = batch[0].type.quant;
    const float scale = quant ? quant->scale() : 1;
    const auto zero = static_cast<float>(quant ? quant->zero_point() : 0);
    std::vector<std::pair<int64_t, int64_t>> places;
    for (const int64_t index : indices)
      places.emplace_back(index / taps_.depth, group * taps_.depth + index % taps_.depth);
    Matrix result(rows(), std::ssize(indices));
    pool.parallel_for(ceil_div(rows(), kRowsPerTask), [&](int64_t task, int) {
      for (int64_t row = task * kRowsPerTask; row < std::min((task + 1) * kRowsPerTask, rows());
           ++row) {
        const T* input = batch[samples_[row]].as<T>().data();
        const int64_t* offsets = &offsets_[row * taps_.taps];
        float* next = result[row];
        for (const auto& [tap, channel] : places) {
          *next++ = offsets[tap] == Taps::kPadding
                        ? 0
                        : (static_cast<float>(input[offsets[tap] + channel]) - zero) * scale;
        }
      }
    });
    return result;
  }

  const Taps& taps_;
  std::vector<int64_t> samples_;  ///< By row.
  std::vector<int64_t> offsets_;  ///< By row, then tap.
};

/// Indices into a filter. A block has all taps of some input channels, since neighbouring pixels
/// are the most alike.
std::vector<std::vector<int64_t>> blocks_of(const Taps& taps) {
  const int64_t size = taps.filter_size();
  std::vector<std::vector<int64_t>> blocks(ceil_div(size, kLargestBlock));
  for (int64_t i = 0; i < size; ++i)
    blocks[i * std::ssize(blocks) / size].push_back(i % taps.taps * taps.depth + i / taps.taps);
  return blocks;
}

/// What is to be fitted, and the results.
struct Layer {
  const Taps& taps;
  const Patches& patches;
  const Batch& exact;
  const Batch& rounded;
  std::span<const float> weights;
  const WeightGrid& grid;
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
    const int64_t size = x.columns;
    // The bias will take the mean error, so the weights need not.
    const std::vector<double> means =
        layer_.corrects_bias ? x.column_means() : std::vector<double>(size);
    Matrix across = x.transposed();
    std::vector<float> energies(size);
    for (int64_t i = 0; i < size; ++i) {
      for (float& number : std::span(across[i], x.rows)) number -= static_cast<float>(means[i]);
      energies[i] = ops::dot<float>(across[i], across[i], x.rows);
    }
    const double mean_energy =
        std::accumulate(energies.begin(), energies.end(), 0.0) / static_cast<double>(size);
    if (!std::isnormal(static_cast<float>(mean_energy))) return;
    const Matrix moments = product(across, across.transposed(), pool_);
    const Matrix pulls = product(across, left_, pool_);

    // The weights with the strongest inputs come last, and so are rounded first.
    std::vector<int64_t> order(size);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int64_t i) { return energies[i]; });
    // With few rows for its weights, a fit would follow the samples' accidents.
    const double ridge = mean_energy * (0.005 + static_cast<double>(layer_.taps.filter_size()) /
                                                    static_cast<double>(x.rows));
    Matrix system(size, size);
    Matrix targets(size, left_.columns);
    std::vector<int64_t> indices;
    for (int64_t i = 0; i < size; ++i) {
      for (int64_t j = 0; j < size; ++j) system[i][j] = moments[order[i]][order[j]];
      system[i][i] += static_cast<float>(ridge);
      std::copy_n(pulls[order[i]], left_.columns, targets[i]);
      indices.push_back(block[order[i]]);
    }
    solve(cholesky(system), targets, indices);
  }

  /// `targets` are X'R. For each strip of output channels, `own` holds Z and then D.
  void solve(const Matrix& lower, const Matrix& targets, std::span<const int64_t> indices) {
    constexpr int64_t kWidth = 64;
    const Matrix upper = lower.transposed();
    const int64_t size = lower.rows;
    pool_.parallel_for(ceil_div(targets.columns, kWidth), [&](int64_t task, int) {
      const int64_t first = task * kWidth;
      const int64_t width = std::min(kWidth, targets.columns - first);
      Matrix own(size, width);
      for (int64_t i = 0; i < size; ++i) {
        float sums[kWidth] = {};
        ops::add_products(lower[i], own[0], i, width, width, sums);
        for (int64_t j = 0; j < width; ++j)
          own[i][j] = (targets[i][first + j] - sums[j]) / lower[i][i];
      }
      for (int64_t i = size - 1; i >= 0; --i) {
        float sums[kWidth] = {};
        ops::add_products(upper[i] + i + 1, own[i + 1], size - i - 1, width, width, sums);
        for (int64_t j = 0; j < width; ++j) {
          const int64_t at = place(first + j, indices[i]);
          const float wanted = layer_.weights[at] + (own[i][j] - sums[j]) / lower[i][i];
          // A pruned weight stays zero, which NPUs skip or store in less room.
          if (std::isfinite(wanted) && layer_.weights[at] != 0)
            layer_.stored[at] = layer_.grid.nearest(wanted, first_ + first + j, indices[i]);
          own[i][j] = change(first + j, indices[i]);
        }
      }
    });
  }

  const Layer& layer_;
  int64_t group_;
  int64_t first_;  ///< Output channel.
  ThreadPool& pool_;
  Matrix left_;  ///< R: by row and output channel.
};

void fit(const Layer& layer, ThreadPool& pool) {
  if (layer.taps.groups == 1) return Fit(layer, 0, pool).run();
  pool.parallel_for(layer.taps.groups, [&](int64_t group, int) {
    ThreadPool alone(1);
    Fit(layer, group, alone).run();
  });
}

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
          const Samples& samples, const Machine& machine) {
  const bool fits = recipe.compensate_rounding || recipe.correct_bias;
  if (!(fits || machine.arithmetic.can_saturate()) || draft.layers.empty() || !can_walk(source))
    return;
  Graph& graph = draft.graph;
  const Uses uses(source);
  const Samples taken = spread(samples, Walk::width(source));
  Walk exact(source, taken, machine);
  Walk rounded(graph, taken, machine);
  int64_t done = 0;
  for (const Draft::Layer& indices : draft.layers) {
    machine.report("Rounding weights", done++, std::ssize(draft.layers));
    const Node& original = source.nodes[indices.source];
    Node& node = graph.nodes[indices.integer];
    if (source.values[original.inputs[0]].is_constant() ||
        graph.type(node.outputs[0]).elements() == 0)
      continue;
    exact.advance_to(indices.source);
    const bool weight_only = choices.format(indices.source).weight_only;
    const bool adds_floats = weight_only || choices.has_float_sums;
    const size_t reader = indices.integer - (adds_floats && !weight_only ? 1 : 0);
    rounded.advance_to(reader);
    const Batch& inputs = rounded.at(graph.nodes[reader].inputs[0]);
    const Tensor weights = source.values[original.inputs[1]].constant();
    std::vector<float> bias = bias_of(source, original);
    const LayerScales scales{inputs[0].type,
                             adds_floats ? 0 : graph.type(node.outputs[0]).quant->scale(),
                             weight_only ? std::vector<double>()
                                         : least_weight_scales(source, original, inputs, machine)};
    const WeightGrid grid(weights, bias, scales, choices.scheme,
                          choices.format(indices.source).weight_bits);
    const Tensor stored = grid.round(weights);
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
                        compensates,
                        recipe.correct_bias,
                        stored.as<int8_t>(),
                        shifts,
                        doubts};
      fit(layer, machine.pool);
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
