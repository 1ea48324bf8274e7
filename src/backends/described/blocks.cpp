#include "backends/described/blocks.hpp"

#include <algorithm>
#include <cmath>

#include "backends/described/units.hpp"
#include "base/math.hpp"

namespace tg::described {
namespace {

/// For one output channel and one input channel; 0 for a kernel that has no second operand.
int64_t filter_bits(const Matrix& matrix) {
  if (matrix.kind == Matrix::Kind::Product) return int64_t{8} * byte_width(matrix.factor.type);
  return matrix.has_weights() ? matrix.y.taps * matrix.x.taps * matrix.weight_bits : 0;
}

int64_t sum_bytes(const Matrix& matrix) { return matrix.input.type == DType::I16 ? 8 : 4; }

int64_t channel_step(const Engines& engines) {
  return std::max(engines.channel_granule, kBrickChannels);
}

/// The fewest channels that fill an engine's multipliers.
int64_t narrowest_block(EngineKind engine, const Engines& engines) {
  return round_up(engine == EngineKind::Array ? engines.array->columns : 1, channel_step(engines));
}

/// The most channels of its input that a matrix kernel's block can take at once.
int64_t most_channels(const Instruction& kernel, const Blocking& blocking, const Engines& engines) {
  const Matrix& matrix = *kernel.as<Matrix>();
  int64_t most = INT32_MAX;
  if (!uses_im2col(kernel, blocking.engine)) {
    most = engines.buffers.input_bytes / 2 /
           (input_block(kernel, blocking.block).pixels() * byte_width(matrix.input.type));
  }
  if (filter_bits(matrix) == 0) return most;
  const int64_t filters = matrix.sums_channels() ? blocking.block.channels : 1;
  int64_t fitting = engines.buffers.weight_bytes / 2 * 8 / (filters * filter_bits(matrix));
  // The narrowest block takes its weights tap by tap, and so fits with any window.
  const int64_t narrowest = narrowest_block(blocking.engine, engines);
  if (blocking.block.channels <= narrowest)
    fitting = std::max(fitting, matrix.sums_channels() ? channel_step(engines) : narrowest);
  return std::min(most, fitting);
}

/// Equal parts, as few as there are of `most`.
int64_t balanced(int64_t extent, int64_t most) { return ceil_div(extent, ceil_div(extent, most)); }

class Finder {
 public:
  Finder(const Instruction& kernel, EngineKind engine, const Engines& engines)
      : kernel_(kernel),
        matrix_(kernel.as<Matrix>()),
        shape_(kernel.kernel()->output.shape),
        engine_(engine),
        engines_(engines),
        is_on_cells_(engine == EngineKind::Array && matrix_ && matrix_->multiplies()) {}

  void add_to(std::vector<Blocking>& found) const {
    const size_t before = found.size();
    for (const int64_t channels : channel_counts()) {
      add_heights(channels, found);
      // Nothing is used twice, so narrower blocks would only make shorter runs.
      if (found.size() > before && !(matrix_ && matrix_->multiplies())) break;
    }
    if (found.size() > before) return;
    const int64_t granule = engines_.channel_granule;
    found.push_back(
        completed({1, 1, mixes_row() ? shape_.channels : std::min(granule, shape_.channels)}));
    if (matrix_ && matrix_->sums_channels()) found.back().pass_channels = granule;
  }

 private:
  bool mixes_row() const { return !matrix_ && !is_channelwise(kernel_); }

  /// The widest first.
  std::vector<int64_t> channel_counts() const {
    constexpr size_t kMostCounts = 5;
    std::vector<int64_t> counts;
    int64_t step = is_on_cells_ ? narrowest_block(engine_, engines_) : channel_step(engines_);
    for (; step < shape_.channels && !mixes_row(); step *= counts.size() < 3 ? 2 : 4) {
      if (counts.size() < kMostCounts) counts.push_back(step);
    }
    counts.push_back(shape_.channels);
    std::ranges::reverse(counts);
    return counts;
  }

  /// At most `pixels`: whole rows where they fit, and else a shape with little halo.
  Extent block_of(int64_t pixels, int64_t channels) const {
    const bool is_product = matrix_ && matrix_->kind == Matrix::Kind::Product;
    if (pixels >= shape_.width)
      return {is_product ? 1 : balanced(shape_.height, pixels / shape_.width), shape_.width,
              channels};
    const bool has_halo = matrix_ && matrix_->y.reach() > matrix_->y.stride;
    const auto side = static_cast<int64_t>(std::sqrt(static_cast<double>(pixels)));
    const int64_t height = has_halo ? balanced(shape_.height, side) : 1;
    const int64_t width = balanced(shape_.width, pixels / height);
    const int64_t whole_folds = is_on_cells_ ? round_up(width, engines_.array->rows) : width;
    return {height, height == 1 && whole_folds <= pixels ? whole_folds : width, channels};
  }

  Blocking completed(const Extent& block) const {
    Blocking blocking{.block = block, .engine = engine_};
    if (!matrix_) return blocking;
    blocking.keeps_weights = matrix_->multiplies() && can_keep_weights(kernel_, engines_);
    if (matrix_->sums_channels()) {
      const int64_t inputs = matrix_->input.shape.channels;
      const int64_t most = most_channels(kernel_, blocking, engines_);
      int64_t step = channel_step(engines_);
      if (is_on_cells_ && most >= round_up(engines_.array->rows, step))
        step = round_up(engines_.array->rows, step);
      blocking.pass_channels = most >= inputs ? inputs : std::max(most / step * step, step);
    }
    if (!is_on_cells_) return blocking;
    blocking.dataflow = std::ranges::min(engines_.array->dataflows, {}, [&](Dataflow dataflow) {
      Blocking other = blocking;
      other.dataflow = dataflow;
      return block_cycles(kernel_, other, block, engines_).summing;
    });
    return blocking;
  }

  /// The largest blocks fill the array best, and smaller ones let reading and writing overlap.
  void add_heights(int64_t channels, std::vector<Blocking>& found) const {
    const size_t end = found.size() + (matrix_ && matrix_->multiplies() ? 3 : 5);
    int64_t pixels = shape_.pixels();
    if (matrix_) {
      pixels =
          std::min(pixels, engines_.buffers.accumulator_bytes / 2 / sum_bytes(*matrix_) / channels);
    }
    for (; pixels > 0 && found.size() < end; pixels = pixels > 1 ? ceil_div(pixels, 2) : 0) {
      const Blocking blocking = completed(block_of(pixels, channels));
      if (fits_buffers(kernel_, blocking, engines_) && (found.empty() || found.back() != blocking))
        found.push_back(blocking);
    }
  }

  const Instruction& kernel_;
  const Matrix* matrix_;
  Extent shape_;
  EngineKind engine_;
  const Engines& engines_;
  bool is_on_cells_;
};

}  // namespace

Extent input_block(const Instruction& kernel, const Extent& block) {
  const auto* matrix = kernel.as<Matrix>();
  if (!matrix) return block;
  // Positions that a long stride skips are not kept.
  const auto along = [](const KernelAxis& axis, int64_t outputs) {
    return (outputs - 1) * std::min(axis.stride, axis.reach()) + axis.reach();
  };
  return {along(matrix->y, block.height), along(matrix->x, block.width),
          matrix->sums_channels() ? matrix->input.shape.channels : block.channels};
}

bool fits_buffers(const Instruction& kernel, const Blocking& blocking, const Engines& engines) {
  const Extent& block = blocking.block;
  const auto* matrix = kernel.as<Matrix>();
  if (!matrix) {
    int64_t bytes = 0;
    for (const FeatureMap* map : input_maps(kernel))
      bytes += std::min(block.elements(), map->shape.elements()) * byte_width(map->type);
    const bool is_least = block.channels <= engines.channel_granule || !is_channelwise(kernel);
    return bytes <= engines.buffers.input_bytes / 2 || (block.pixels() == 1 && is_least);
  }
  const int64_t inputs = matrix->input.shape.channels;
  const int64_t taken = !matrix->sums_channels()     ? block.channels
                        : blocking.pass_channels > 0 ? std::min(blocking.pass_channels, inputs)
                                                     : inputs;
  if (block.pixels() == 1 && std::max(block.channels, taken) <= engines.channel_granule)
    return true;
  return block.elements() * sum_bytes(*matrix) <= engines.buffers.accumulator_bytes / 2 &&
         taken <= most_channels(kernel, blocking, engines);
}

bool can_keep_weights(const Instruction& kernel, const Engines& engines) {
  const auto* matrix = kernel.as<Matrix>();
  if (!matrix) return false;
  const int64_t depth = matrix->sums_channels() ? matrix->input.shape.channels : 1;
  return matrix->output.shape.channels * depth * filter_bits(*matrix) <=
         engines.buffers.weight_bytes * 8;
}

std::vector<Blocking> legal_blockings(const Instruction& kernel, const Engines& engines) {
  const EngineKind pinned = kernel.kernel()->blocking.engine;
  const Extent& shape = kernel.kernel()->output.shape;
  std::vector<std::pair<double, EngineKind>> able;  // With their cycles for all of it at once.
  for (const EngineKind engine : {EngineKind::Array, EngineKind::Vector, EngineKind::Scalar}) {
    if ((pinned != EngineKind::Fixed && pinned != engine) || !can_run(engine, kernel, engines))
      continue;
    Blocking whole{.block = shape, .engine = engine};
    if (engines.array) whole.dataflow = engines.array->dataflows[0];
    const BlockCycles cycles = block_cycles(kernel, whole, shape, engines);
    able.emplace_back(std::max(cycles.summing, cycles.finishing) + detour_cycles(engine, engines),
                      engine);
  }
  constexpr double kHopeless = 3;
  std::vector<Blocking> found;
  for (const auto& [cycles, engine] : able) {
    if (cycles <= kHopeless * std::ranges::min(able).first)
      Finder(kernel, engine, engines).add_to(found);
  }
  return found;
}

int64_t padded_weight_count(const Matrix& matrix, const Engines& engines) {
  const int64_t granule = engines.channel_granule;
  const int64_t taps = matrix.y.taps * matrix.x.taps;
  const int64_t inputs = matrix.input.shape.channels;
  const int64_t depth = !matrix.sums_channels() ? taps
                        : matrix.traversal == Matrix::Traversal::TapsFirst
                            ? round_up(taps * inputs, granule)
                            : taps * round_up(inputs, granule);
  return round_up(matrix.output.shape.channels, granule) * depth;
}

}  // namespace tg::described
