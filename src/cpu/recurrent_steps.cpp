// Plain LSTMs and SVDFs. Their products run on the convolution kernels.
#include <cstring>
#include <map>
#include <mutex>

#include "cpu/steps.hpp"
#include "graph/ops/integer_lstm.hpp"
#include "graph/ops/svdf.hpp"
#include "kernels/float_conv.hpp"
#include "kernels/integer_conv.hpp"

namespace tg::cpu {
namespace {

using ops::IntegerLstm;
using ops::Lstm;
using ops::Svdf;

/// The sigmoid gates come first.
constexpr Lstm::Gate kGateOrder[] = {Lstm::kInput, Lstm::kForget, Lstm::kOutput, Lstm::kCell};

kernels::ConvGeometry rows_times_weights(int64_t rows, int64_t depth, int64_t channels) {
  const auto n = [](int64_t value) { return static_cast<int>(value); };
  return {n(rows), 1, n(depth), n(rows), 1, n(channels), 1, 1};
}

template <class T>
uint8_t* bytes_of(std::vector<T>& numbers, int64_t first = 0) {
  return reinterpret_cast<uint8_t*>(numbers.data() + first);
}

/// The operands, of which only the constants have contents.
std::vector<Tensor> operands_of(const Context& context, const Work& work) {
  std::vector<Tensor> all;
  for (const ValueId id : work.inputs) all.push_back(context.graph.values[id].constant());
  return all;
}

/// A function's values at all int16 numbers, from the lowest on. Without `bits` it is the sigmoid.
const int16_t* squashing_table(const IntegerLstm::Cell& cell, std::optional<int> bits) {
  static std::mutex mutex;
  static std::map<std::pair<bool, std::optional<int>>, std::vector<int16_t>> tables;
  const std::lock_guard lock(mutex);
  std::vector<int16_t>& table = tables[{cell.is_micro, bits}];
  for (int64_t x = INT16_MIN + std::ssize(table); x <= INT16_MAX; ++x)
    table.push_back(static_cast<int16_t>(bits ? cell.tanh(x, *bits) : cell.sigmoid(x)));
  return table.data() - INT16_MIN;
}

class IntegerGates {
 public:
  using Hidden = int8_t;
  using Cell = int16_t;
  using Sum = int32_t;

  IntegerGates(const Lstm& op, Tensors operands, const kernels::KernelTable& table)
      : rule_(IntegerLstm(op, operands).cell),
        table_(table),
        sigmoid_(squashing_table(rule_, std::nullopt)),
        gate_tanh_(squashing_table(rule_, IntegerLstm::kGateIntegerBits)),
        cell_tanh_(squashing_table(rule_, rule_.integer_bits)) {}

  kernels::Convolution product(const Lstm& op, Tensors operands, Lstm::Role role,
                               const kernels::ConvGeometry& geometry) const {
    IntegerLstm::Product product = IntegerLstm(op, operands).product(role, kGateOrder);
    const bool is_input = role == Lstm::kWeights;
    // Twice the range of int16 is as good as no clamp, before a sum with an int16 that saturates.
    const int32_t most = is_input || op.is_micro ? INT16_MAX : UINT16_MAX;
    const Tensor& source = *op.find(operands, is_input ? Lstm::kX : Lstm::kHiddenState);
    return kernels::IntegerConv(
        geometry,
        {DType::I8, DType::I32, source.type.quant->zero_point(), 0, -most - 1, most,
         Rounding::Double, std::move(product.bias), std::move(product.scales)},
        product.weights, table_);
  }

  void step(std::span<Sum> sums, std::span<Cell> cell, Hidden* hidden) const {
    for (Sum& sum : sums) sum = std::clamp<Sum>(sum, INT16_MIN, INT16_MAX);
    for (size_t i = 0, n = cell.size(); i < n; ++i) {
      cell[i] = static_cast<Cell>(rule_.next(cell[i], sigmoid_[sums[n + i]], sigmoid_[sums[i]],
                                             gate_tanh_[sums[3 * n + i]]));
      hidden[i] = static_cast<Hidden>(rule_.hidden(sigmoid_[sums[2 * n + i]], cell_tanh_[cell[i]]));
    }
  }

 private:
  IntegerLstm::Cell rule_;
  const kernels::KernelTable& table_;
  const int16_t* sigmoid_;
  const int16_t* gate_tanh_;
  const int16_t* cell_tanh_;
};

class FloatGates {
 public:
  using Hidden = float;
  using Cell = float;
  using Sum = float;

  FloatGates(const Lstm& op, Tensors, const kernels::KernelTable& table)
      : table_(table), most_(op.cell_limit > 0 ? op.cell_limit : INFINITY) {}

  kernels::Convolution product(const Lstm& op, Tensors operands, Lstm::Role role,
                               const kernels::ConvGeometry& geometry) const {
    const auto stacked = [&](int first_role) {
      std::vector<float> all;
      for (const int gate : kGateOrder)
        std::ranges::copy(op.find(operands, first_role + gate)->as<float>(),
                          std::back_inserter(all));
      return all;
    };
    const std::vector<float> bias =
        role == Lstm::kWeights ? stacked(Lstm::kBiases) : std::vector<float>();
    return kernels::FloatConv(geometry, {stacked(role), bias}, table_);
  }

  void step(std::span<Sum> sums, std::span<Cell> cell, Hidden* hidden) const {
    const size_t n = cell.size();
    const std::span<Sum> last = sums.last(n);
    apply(kernels::FloatFunction::Sigmoid, sums.first(3 * n), sums.data());
    apply(kernels::FloatFunction::Tanh, last, last.data());
    for (size_t i = 0; i < n; ++i)
      cell[i] = std::clamp(sums[n + i] * cell[i] + sums[i] * last[i], -most_, most_);
    apply(kernels::FloatFunction::Tanh, cell, last.data());
    for (size_t i = 0; i < n; ++i) hidden[i] = sums[2 * n + i] * last[i];
  }

 private:
  void apply(kernels::FloatFunction function, std::span<const float> in, float* out) const {
    table_.floats.elementwise({function}, {{reinterpret_cast<const uint8_t*>(in.data())},
                                           {},
                                           reinterpret_cast<uint8_t*>(out),
                                           0,
                                           1,
                                           std::ssize(in)});
  }

  const kernels::KernelTable& table_;
  float most_;
};

template <class Gates>
Step lstm_step(const Context& context, const Work& work) {
  using Hidden = typename Gates::Hidden;
  const Lstm& op = *work.as<Lstm>();
  const std::vector<Tensor> operands = operands_of(context, work);
  const Shape& shape = context.in(work).shape;
  const int64_t batch = shape[op.is_time_major ? 1 : 0];
  const int64_t steps = shape[op.is_time_major ? 0 : 1];
  const int64_t cells = context.out(work).shape[2];
  const int64_t width = Lstm::kGates * cells;
  const Gates gates(op, operands, context.table);
  const kernels::Convolution project = gates.product(
      op, operands, Lstm::kWeights, rows_times_weights(batch * steps, shape[2], width));
  const kernels::Convolution feed_back =
      gates.product(op, operands, Lstm::kRecurrentWeights, rows_times_weights(batch, cells, width));
  context.workers.reserve(std::max(project.scratch_bytes(), feed_back.scratch_bytes()));
  return [=, is_time_major = op.is_time_major, &workers = context.workers,
          projected = std::vector<typename Gates::Sum>(batch * steps * width),
          sums = std::vector<typename Gates::Sum>(batch * width),
          hidden = std::vector<Hidden>(batch * cells),
          cell = std::vector<typename Gates::Cell>(batch * cells)](Buffers inputs,
                                                                   Buffers outputs) mutable {
    const Buffers states = inputs.last(2);
    std::ranges::copy(states[0], bytes_of(hidden));
    std::ranges::copy(states[1], bytes_of(cell));
    project.run(inputs[0].data(), bytes_of(projected), workers);
    for (int64_t time = 0; time < steps; ++time) {
      feed_back.run(bytes_of(hidden), bytes_of(sums), workers);
      for (int64_t one = 0; one < batch; ++one) {
        const int64_t row = is_time_major ? time * batch + one : one * steps + time;
        const auto own = std::span(sums).subspan(one * width, width);
        for (int64_t i = 0; i < width; ++i) own[i] += projected[row * width + i];
        gates.step(own, std::span(cell).subspan(one * cells, cells), &hidden[one * cells]);
        std::memcpy(&outputs[0][row * cells * sizeof(Hidden)], &hidden[one * cells],
                    cells * sizeof(Hidden));
      }
    }
    std::memcpy(states[0].data(), hidden.data(), states[0].size());
    std::memcpy(states[1].data(), cell.data(), states[1].size());
  };
}

/// `features` gives each filter's next Number, less `zero`, which `keep` turns into what the state
/// holds. `finish` stores a unit's sum, which starts from its bias.
template <class Number, class Sum, class Keep, class Finish>
Step filter_step(const Context& context, Tensors operands, const kernels::Convolution& features,
                 Sum zero, Keep keep, Finish finish) {
  const Shape& shape = operands[Svdf::kTimeWeights].type.shape;
  const int64_t filters = operands[Svdf::kX].type.shape[0] * shape[0];
  const int64_t memory = shape[1];
  context.workers.reserve(features.scratch_bytes());
  return [=, &workers = context.workers, times = operands[Svdf::kTimeWeights],
          bias = operands[Svdf::kBias], fresh = std::vector<Sum>(filters),
          state = std::vector<Number>(filters * memory)](Buffers inputs, Buffers outputs) mutable {
    const std::span<uint8_t> stored = inputs[Svdf::kState];
    features.run(inputs[0].data(), bytes_of(fresh), workers);
    std::ranges::copy(stored.subspan(sizeof(Number)), bytes_of(state));
    for (int64_t i = 0; i < filters; ++i) state[(i + 1) * memory - 1] = keep(fresh[i]);
    std::memcpy(stored.data(), state.data(), stored.size());
    const std::span<Sum> starts = bias.as<Sum>();
    const std::span<Number> weights = times.as<Number>();
    const size_t taps = weights.size() / starts.size();
    for (size_t unit = 0; unit * taps < state.size(); ++unit) {
      const size_t own = unit % starts.size();
      // Integer sums wrap around, as TFLite's do.
      std::conditional_t<std::is_integral_v<Sum>, uint32_t, Sum> sum = starts[own];
      for (size_t i = 0; i < taps; ++i)
        sum += (state[unit * taps + i] - zero) * weights[own * taps + i];
      finish(static_cast<Sum>(sum), outputs[0].data(), unit);
    }
  };
}

template <class Number>
Step integer_svdf_step(const Context& context, const Work& work, Tensors operands,
                       const kernels::ConvGeometry& geometry) {
  const TensorType& state = operands[Svdf::kState].type;
  const auto [to_state, to_output] = ops::svdf_scales(operands, context.out(work));
  const std::span<int8_t> weights = operands[Svdf::kFeatureWeights].as<int8_t>();
  const kernels::IntegerConv features(
      geometry,
      {DType::I8, DType::I32, context.in(work).quant->zero_point(), 0,
       std::numeric_limits<Number>::min(), std::numeric_limits<Number>::max(), Rounding::Double,
       std::vector<int64_t>(geometry.out_channels), std::vector(geometry.out_channels, to_state)},
      std::vector<int16_t>(weights.begin(), weights.end()), context.table);
  const int32_t zero = state.quant->zero_point();
  return filter_step<Number>(
      context, operands, features, zero,
      [zero](int32_t feature) { return static_cast<Number>(feature + zero); },
      [scale = to_output, shift = context.out(work).quant->zero_point()](
          int32_t sum, uint8_t* results, size_t index) {
        results[index] = static_cast<uint8_t>(
            std::clamp<int64_t>(rescale(sum, scale, Rounding::Double) + shift, INT8_MIN, INT8_MAX));
      });
}

Step svdf_step(const Context& context, const Work& work) {
  const std::vector<Tensor> operands = operands_of(context, work);
  const Tensor& weights = operands[Svdf::kFeatureWeights];
  const kernels::ConvGeometry geometry =
      rows_times_weights(context.in(work).shape[0], weights.type.shape[1], weights.type.shape[0]);
  if (const TensorType& state = operands[Svdf::kState].type; state.quant) {
    if (state.dtype == DType::I8)
      return integer_svdf_step<int8_t>(context, work, operands, geometry);
    if (state.quant->zero_point() != 0) return {};
    return integer_svdf_step<int16_t>(context, work, operands, geometry);
  }
  if (!context.is_all_float32(work)) return {};
  return filter_step<float>(
      context, operands, kernels::FloatConv(geometry, {weights.as<float>()}, context.table), 0.0F,
      std::identity(),
      [bounds = work.as<Svdf>()->bounds](float sum, uint8_t* results, size_t index) {
        store(results + index * sizeof(float), ops::limit(sum, bounds.min, bounds.max));
      });
}

}  // namespace

Step recurrent_step(const Context& context, const Work& work) {
  const auto* lstm = work.as<Lstm>();
  if (!work.as<Svdf>() && !(lstm && lstm->is_plain())) return {};
  const auto is_constant = [&](ValueId id) { return context.graph.values[id].is_constant(); };
  const auto states = work.inputs.end() - (lstm ? 2 : 1);
  if (!std::all_of(work.inputs.begin() + 1, states, is_constant) ||
      std::any_of(states, work.inputs.end(), is_constant))
    return {};
  if (!lstm) return svdf_step(context, work);
  if (context.in(work).quant) return lstm_step<IntegerGates>(context, work);
  return context.is_all_float32(work) && lstm->activation == Lstm::Activation::Tanh
             ? lstm_step<FloatGates>(context, work)
             : Step();
}

}  // namespace tg::cpu
