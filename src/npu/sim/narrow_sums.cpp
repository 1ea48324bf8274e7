#include "npu/sim/narrow_sums.hpp"

#include <cmath>

#include "graph/ops/elements.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/requantisation.hpp"

namespace tg::sim {
namespace {

int64_t saturate_to(int64_t sum, int bits) {
  return std::clamp(sum, -largest_of(bits) - 1, largest_of(bits));
}

/// `bias` plus the products, as the target adds them up.
class Accumulator {
 public:
  Accumulator() = default;
  Accumulator(std::span<const int16_t> filter, int64_t bias, const Operands& operands,
              const Arithmetic& arithmetic)
      : filter_(filter.data()),
        start_(
            saturate_to(saturate_to(bias, 48) -
                            operands.offset() * std::llround(sum_of(filter_, std::ssize(filter))),
                        arithmetic.accumulator_bits)) {}

  int64_t sum(std::span<const int32_t> patch, const Arithmetic& arithmetic) const {
    int64_t sum = start_;
    for_each_part<int64_t>(patch, filter_, arithmetic, [&](int64_t part) {
      sum = saturate_to(sum + saturate_to(part, arithmetic.partial_sum_bits),
                        arithmetic.accumulator_bits);
    });
    return sum;
  }

 private:
  const int16_t* filter_ = nullptr;
  int64_t start_ = 0;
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

}  // namespace tg::sim
