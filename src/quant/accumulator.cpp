#include "quant/accumulator.hpp"

#include <cmath>

#include "graph/ops/elements.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/requantisation.hpp"
#include "quant/calibrate/walk.hpp"
#include "quant/taps.hpp"

namespace tg::quant {
namespace {

/// Other inputs will give larger sums than the samples did.
constexpr double kHeadroom = 1.5;
constexpr int64_t kMostProducts = int64_t{1} << 29;

int64_t largest_of(int bits) { return (int64_t{1} << (bits - 1)) - 1; }

int64_t saturate(int64_t sum, int bits) {
  return std::clamp(sum, -largest_of(bits) - 1, largest_of(bits));
}

/// The inputs of a layer as its multipliers see them.
class Operands {
 public:
  Operands(const TensorType& type, const Arithmetic& arithmetic)
      : flip_(type.dtype == DType::I8 ? 0x80 : 0),
        zero_(type.quant->zero_point() + flip_),
        offset_(arithmetic.unsigned_inputs ? zero_ : 0) {}

  /// What stands for a real zero. The bias takes back its products.
  int offset() const { return offset_; }

  void gather(const Taps& taps, ByteSpan input, int64_t row, int64_t group,
              std::vector<int32_t>& patch) const {
    patch.assign(taps.filter_size(), offset_);
    for (int64_t tap = 0; tap < taps.taps; ++tap) {
      const int64_t start = taps.offset(row, tap);
      for (int64_t i = 0; start != Taps::kPadding && i < taps.depth; ++i)
        patch[tap * taps.depth + i] += (input[start + group * taps.depth + i] ^ flip_) - zero_;
    }
  }

  /// For one row of a matrix.
  void gather(ByteSpan row, std::vector<int32_t>& patch) const {
    patch.clear();
    for (const uint8_t byte : row) patch.push_back((byte ^ flip_) - zero_ + offset_);
  }

 private:
  int flip_;
  int zero_;
  int offset_;
};

/// Calls `add` with each partial sum, or without those with each product.
template <class Sum, class Weight, class Add>
void for_each_part(std::span<const int32_t> patch, const Weight* filter,
                   const Arithmetic& arithmetic, const Add& add) {
  const auto depth = static_cast<size_t>(std::max<int64_t>(arithmetic.partial_sum_depth, 1));
  for (size_t first = 0; first < patch.size(); first += depth) {
    Sum part = 0;
    for (size_t i = first; i < std::min(first + depth, patch.size()); ++i)
      part += static_cast<Sum>(patch[i]) * filter[i];
    add(part);
  }
}

template <class Weight>
double sum_of(const Weight* filter, int64_t count) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += filter[i];
  return sum;
}

/// `bias` plus the products, as the target adds them up.
class Accumulator {
 public:
  Accumulator() = default;
  Accumulator(std::span<const int16_t> filter, int64_t bias, const Operands& operands,
              const Arithmetic& arithmetic)
      : filter_(filter.data()),
        start_(saturate(saturate(bias, 48) -
                            operands.offset() * std::llround(sum_of(filter_, std::ssize(filter))),
                        arithmetic.accumulator_bits)) {}

  int64_t sum(std::span<const int32_t> patch, const Arithmetic& arithmetic) const {
    int64_t sum = start_;
    for_each_part<int64_t>(patch, filter_, arithmetic, [&](int64_t part) {
      sum =
          saturate(sum + saturate(part, arithmetic.partial_sum_bits), arithmetic.accumulator_bits);
    });
    return sum;
  }

 private:
  const int16_t* filter_ = nullptr;
  int64_t start_ = 0;
};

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

/// A step's own memory, so that it allocates nothing.
struct FilterBank {
  FilterBank(int64_t count, int64_t size)
      : weights(count * size), accumulators(count), patch(size) {}

  std::span<const int16_t> filter(int64_t index) const {
    const size_t size = weights.size() / accumulators.size();
    return std::span(weights).subspan(index * size, size);
  }

  std::vector<int16_t> weights;
  std::vector<Accumulator> accumulators;
  std::vector<int32_t> patch;
};

cpu::Step layer_step(const Graph& graph, const Node& node, const Arithmetic& arithmetic) {
  const std::vector<TensorType> types = graph.types(node.inputs);
  const TensorType& out = graph.type(node.outputs[0]);
  const Taps taps(graph, node);
  const ops::SumScales rule(*node.op, types[0], types[1], types.size() > 2 ? &types[2] : nullptr,
                            out);
  std::vector<Scale> scales;
  for (int64_t channel = 0; channel < taps.channels; ++channel) scales.push_back(rule.of(channel));
  return [=, operands = Operands(types[0], arithmetic), range = bounds_of(*node.op)->stored(out),
          zero = out.quant->zero_point(), bank = FilterBank(taps.channels, taps.filter_size())](
             cpu::Buffers from, cpu::Buffers to) mutable {
    // The weights need not be constant.
    ops::centre(types[1], from[1], bank.weights);
    for (int64_t channel = 0; channel < taps.channels; ++channel) {
      const int64_t bias =
          types.size() > 2
              ? load_integer(types[2].dtype, &from[2][channel * byte_width(types[2].dtype)])
              : 0;
      bank.accumulators[channel] = {bank.filter(channel), bias, operands, arithmetic};
    }
    uint8_t* next = to[0].data();
    for (int64_t row = 0; row < taps.rows; ++row) {
      for (int64_t channel = 0; channel < taps.channels; ++channel) {
        if (channel % taps.channels_per_group() == 0)
          operands.gather(taps, from[0], row, channel / taps.channels_per_group(), bank.patch);
        const int64_t sum = bank.accumulators[channel].sum(bank.patch, arithmetic);
        *next++ = static_cast<uint8_t>(
            range.clamp(rescale(sum, scales[channel], arithmetic.rounding) + zero));
      }
    }
  };
}

cpu::Step product_step(const Graph& graph, const Node& node, const Arithmetic& arithmetic) {
  const TensorType& a = graph.type(node.inputs[0]);
  const TensorType& b = graph.type(node.inputs[1]);
  const TensorType& out = graph.type(node.outputs[0]);
  const int64_t rows = out.shape.end()[-2], columns = out.shape.back(), depth = a.shape.back();
  return [=, a_starts = ops::matrix_starts(a.shape, out.shape),
          b_starts = ops::matrix_starts(b.shape, out.shape), operands = Operands(a, arithmetic),
          scale = ops::matmul_scale(a, b, out), range = ops::Bounds().stored(out),
          zero = out.quant->zero_point(),
          bank = FilterBank(columns, depth)](cpu::Buffers from, cpu::Buffers to) mutable {
    uint8_t* next = to[0].data();
    for (size_t matrix = 0; matrix < a_starts.size(); ++matrix) {
      for (int64_t column = 0; column < columns; ++column) {
        for (int64_t i = 0; i < depth; ++i) {
          const int64_t stored =
              load_integer(b.dtype, &from[1][b_starts[matrix] + i * columns + column]);
          bank.weights[column * depth + i] = static_cast<int16_t>(stored - b.quant->zero_point());
        }
        bank.accumulators[column] = {bank.filter(column), 0, operands, arithmetic};
      }
      for (int64_t row = 0; row < rows; ++row) {
        operands.gather(from[0].subspan(a_starts[matrix] + row * depth, depth), bank.patch);
        for (const Accumulator& accumulator : bank.accumulators) {
          const int64_t sum = accumulator.sum(bank.patch, arithmetic);
          *next++ =
              static_cast<uint8_t>(range.clamp(rescale(sum, scale, arithmetic.rounding) + zero));
        }
      }
    }
  };
}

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

bool adds_8_bit_products(const Graph& graph, const Node& node) {
  const auto is_8_bit = [&](ValueId id) {
    const TensorType& type = graph.type(id);
    return type.quant && byte_width(type.dtype) == 1 && type.elements() > 0;
  };
  return (has_weights(node) || node.as<ops::MatMul>()) && is_8_bit(node.inputs[0]) &&
         is_8_bit(node.inputs[1]) && is_8_bit(node.outputs[0]) &&
         !node.op->obstacle(graph.types(node.inputs), graph.types(node.outputs));
}

cpu::StepProvider steps_for(const Arithmetic& arithmetic) {
  if (arithmetic == Arithmetic{}) return {};
  return [arithmetic](const Graph& graph, const Node& node) {
    if (!adds_8_bit_products(graph, node)) return cpu::Step();
    return (has_weights(node) ? layer_step : product_step)(graph, node, arithmetic);
  };
}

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
