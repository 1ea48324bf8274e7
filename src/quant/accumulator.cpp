#include "quant/accumulator.hpp"

#include <cmath>

#include "graph/ops/elements.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/taps.hpp"
#include "quant/calibrate/walk.hpp"

namespace tg::quant {
namespace {

using sim::for_each_part;
using sim::largest_of;
using sim::Operands;
using sim::sum_of;

/// Other inputs will give larger sums than the samples did.
constexpr double kHeadroom = 1.5;
constexpr int64_t kMostProducts = int64_t{1} << 29;

/// A MatMul as layers, one for each matrix of its result: the columns of its second operand are the
/// filters.
struct Matrices {
  Matrices(const Tensor& a, const Tensor& b, const Shape& output)
      : depth(a.type.shape.back()),
        rows(output.end()[-2]),
        columns(output.back()),
        count(element_count(output) / (rows * columns)) {
    const auto with_all_batches = [&](const Tensor& tensor) {
      Shape shape = output;
      std::copy(tensor.type.shape.end() - 2, tensor.type.shape.end(), shape.end() - 2);
      return ops::broadcast(tensor, shape);
    };
    inputs = with_all_batches(a);
    const Tensor stacked{b.type.with_shape({count, depth, columns}), with_all_batches(b).storage};
    filters = {b.type.with_shape({count, columns, depth}),
               ops::permute(stacked, {0, 2, 1}).storage};
  }

  ByteSpan input_row(int64_t matrix, int64_t row) const {
    return inputs.bytes().subspan((matrix * rows + row) * depth, depth);
  }
  int64_t filter_start(int64_t matrix, int64_t column) const {
    return (matrix * columns + column) * depth;
  }

  int64_t depth;
  int64_t rows;
  int64_t columns;
  int64_t count;
  Tensor inputs;
  Tensor filters;
};

/// The largest sums that float filters have given, in steps of their inputs.
struct Peaks {
  /// `start` is what the accumulator holds at first.
  void take_in(std::span<const int32_t> patch, const float* filter, double start,
               const Arithmetic& arithmetic) {
    sum = std::max(sum, std::abs(start));
    for_each_part<double>(patch, filter, arithmetic, [&](double one) {
      part = std::max(part, std::abs(one));
      sum = std::max(sum, std::abs(start += one));
    });
  }

  double part = 0;
  double sum = 0;
};

/// The least scale of a filter at which `peak` fits in `bits`, with room to spare.
double scale_for(double peak, int bits) {
  return kHeadroom * peak / static_cast<double>(largest_of(bits));
}

/// The least scale of a float MatMul's second operand, if its first is in `encoding`.
double least_product_scale(const Node& node, const Walk& walk, const Encoding& encoding) {
  const Arithmetic& arithmetic = walk.machine().arithmetic;
  const Operands operands(encoding.type({}), arithmetic);
  const TensorType& out = walk.graph().type(node.outputs[0]);
  const int64_t products = out.elements() * walk.graph().type(node.inputs[0]).shape.back();
  std::vector<double> least(std::clamp<int64_t>(kMostProducts / products, 1, walk.count()));
  walk.machine().pool.parallel_for(std::ssize(least), [&](int64_t index, int) {
    const int64_t sample = index * walk.count() / std::ssize(least);
    const Matrices matrices(encode(walk.at(node.inputs[0])[sample], encoding),
                            walk.at(node.inputs[1])[sample], out.shape);
    const Reals filters(matrices.filters);
    Peaks peaks;
    std::vector<int32_t> patch;
    for (int64_t row = 0; row < matrices.count * matrices.rows; ++row) {
      operands.gather(matrices.input_row(0, row), patch);
      for (int64_t column = 0; column < matrices.columns; ++column) {
        const float* filter = &filters[matrices.filter_start(row / matrices.rows, column)];
        peaks.take_in(patch, filter, -operands.offset() * sum_of(filter, matrices.depth),
                      arithmetic);
      }
    }
    least[index] = std::max(scale_for(peaks.sum, arithmetic.accumulator_bits),
                            scale_for(peaks.part, arithmetic.partial_sum_bits));
  });
  return std::ranges::max(least);
}

/// The least scale at which no input at all saturates a partial sum.
double safe_for_parts(const float* filter, int64_t size, const Arithmetic& arithmetic) {
  const std::vector<int32_t> extremes(size, UINT8_MAX);
  std::vector<float> magnitudes(filter, filter + size);
  for (float& weight : magnitudes) weight = std::abs(weight);
  double peak = 0;
  for_each_part<double>(extremes, magnitudes.data(), arithmetic,
                        [&](double part) { peak = std::max(peak, part); });
  // Rounding may add half a step to each weight.
  const int64_t room =
      largest_of(arithmetic.partial_sum_bits) - arithmetic.partial_sum_depth * -INT8_MIN;
  return room > 0 ? peak / static_cast<double>(room) : INFINITY;
}

}  // namespace

std::vector<double> least_weight_scales(const Graph& graph, const Node& node, const Batch& inputs,
                                        const Machine& machine) {
  const Arithmetic& arithmetic = machine.arithmetic;
  if (!arithmetic.can_saturate() || byte_width(inputs[0].type.dtype) != 1) return {};
  const Taps taps(graph, node);
  const Operands operands(inputs[0].type, arithmetic);
  const Reals weights(graph.values[node.inputs[1]].constant());
  const std::vector<float> bias = bias_of(graph, node);
  const int64_t all_rows = taps.rows * std::ssize(inputs);
  const int64_t rows =
      std::min(all_rows, std::max<int64_t>(kMostProducts / std::ssize(weights), 256));
  std::vector<double> least(taps.channels);
  machine.pool.parallel_for(taps.channels, [&](int64_t channel, int) {
    const float* filter = &weights[channel * taps.filter_size()];
    const double start = bias[channel] / inputs[0].type.quant->scale() -
                         operands.offset() * sum_of(filter, taps.filter_size());
    Peaks peaks;
    std::vector<int32_t> patch;
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t row = i * all_rows / rows;
      operands.gather(taps, inputs[row / taps.rows].bytes(), row % taps.rows,
                      channel / taps.channels_per_group(), patch);
      peaks.take_in(patch, filter, start, arithmetic);
    }
    least[channel] = std::max(scale_for(peaks.sum, arithmetic.accumulator_bits),
                              std::min(scale_for(peaks.part, arithmetic.partial_sum_bits),
                                       safe_for_parts(filter, taps.filter_size(), arithmetic)));
  });
  return least;
}

void widen_for_products(Ranges& ranges, const Graph& graph, const Choices& choices,
                        const Samples& samples, const Machine& machine) {
  if (!machine.arithmetic.can_saturate() || choices.has_float_sums || !can_walk(graph)) return;
  const auto varies = [&](ValueId id) {
    return !graph.values[id].is_constant() && graph.type(id).elements() > 0;
  };
  std::optional<Walk> walk;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    const Precision precision = choices.format(index).activations;
    if (!node.as<ops::MatMul>() || precision > Precision::Uint8 ||
        treatment_of(graph, node) == Treatment::Keep || !std::ranges::all_of(node.inputs, varies))
      continue;
    if (!walk) walk.emplace(graph, spread(samples, Walk::width(graph)), machine);
    walk->advance_to(index);
    const auto encodings = choose_encodings(graph, ranges, choices, dtype_of(precision));
    const Encoding& second = encodings[node.inputs[1]].value();
    const double factor =
        least_product_scale(node, *walk, encodings[node.inputs[0]].value()) / second.quant.scale();
    const Range wider = Range::held_by(second.type({})).times(static_cast<float>(factor));
    if (factor > 1 && wider.peak() < kHuge) ranges[node.inputs[1]] = wider;
  }
}

}  // namespace tg::quant
