#include "quant/accumulator.hpp"

#include <cmath>

#include "graph/ops/requantisation.hpp"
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

bool is_8_bit_layer(const Graph& graph, const Node& node) {
  const auto is_constant = [&](ValueId id) { return graph.values[id].is_constant(); };
  return has_weights(node) &&
         !node.op->obstacle(graph.types(node.inputs), graph.types(node.outputs)) &&
         byte_width(graph.type(node.inputs[0]).dtype) == 1 &&
         byte_width(graph.type(node.outputs[0]).dtype) == 1 &&
         std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_constant);
}

cpu::Step step_for(const Graph& graph, const Node& node, const Arithmetic& arithmetic) {
  std::vector<Tensor> inputs;
  for (const ValueId id : node.inputs) inputs.push_back(graph.values[id].constant());
  const TensorType& out = graph.type(node.outputs[0]);
  const Taps taps(graph, node);
  const Operands operands(inputs[0].type, arithmetic);
  const std::vector<int16_t> weights = ops::centred_weights(inputs[1]);
  ops::Requantisation rule = ops::requantisation(*node.op, inputs, out);
  for (int64_t channel = 0; channel < taps.channels; ++channel) {
    const double sum = sum_of(&weights[channel * taps.filter_size()], taps.filter_size());
    rule.bias[channel] =
        saturate(saturate(rule.bias[channel], 48) - operands.offset() * std::llround(sum),
                 arithmetic.accumulator_bits);
  }
  return [=, range = bounds_of(*node.op)->stored(out), zero = out.quant->zero_point()](
             cpu::Buffers from, cpu::Buffers to) {
    std::vector<int32_t> patch;
    uint8_t* next = to[0].data();
    for (int64_t row = 0; row < taps.rows; ++row) {
      for (int64_t channel = 0; channel < taps.channels; ++channel) {
        if (channel % taps.channels_per_group() == 0)
          operands.gather(taps, from[0], row, channel / taps.channels_per_group(), patch);
        int64_t sum = rule.bias[channel];
        for_each_part<int64_t>(patch, &weights[channel * taps.filter_size()], arithmetic,
                               [&](int64_t part) {
                                 sum = saturate(sum + saturate(part, arithmetic.partial_sum_bits),
                                                arithmetic.accumulator_bits);
                               });
        const int64_t steps = rescale(sum, rule.scales[channel], arithmetic.rounding);
        *next++ = static_cast<uint8_t>(range.clamp(steps + zero));
      }
    }
  };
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

cpu::StepProvider steps_for(const Arithmetic& arithmetic) {
  if (arithmetic == Arithmetic{}) return {};
  return [arithmetic](const Graph& graph, const Node& node) {
    return is_8_bit_layer(graph, node) ? step_for(graph, node, arithmetic) : cpu::Step();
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
    double part_peak = 0;
    double sum_peak = std::abs(start);
    std::vector<int32_t> patch;
    for (int64_t i = 0; i < rows; ++i) {
      const int64_t row = i * all_rows / rows;
      operands.gather(taps, inputs[row / taps.rows].bytes(), row % taps.rows,
                      channel / taps.channels_per_group(), patch);
      double sum = start;
      for_each_part<double>(patch, filter, arithmetic, [&](double part) {
        part_peak = std::max(part_peak, std::abs(part));
        sum_peak = std::max(sum_peak, std::abs(sum += part));
      });
    }
    const auto scale_for = [](double peak, int bits) {
      return kHeadroom * peak / static_cast<double>(largest_of(bits));
    };
    least[channel] = std::max(scale_for(sum_peak, arithmetic.accumulator_bits),
                              std::min(scale_for(part_peak, arithmetic.partial_sum_bits),
                                       safe_for_parts(filter, taps.filter_size(), arithmetic)));
  });
  return least;
}

}  // namespace tg::quant
