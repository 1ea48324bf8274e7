#include "compiler/lower/recurrent.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "compiler/lower/operators.hpp"
#include "compiler/lower/q15.hpp"
#include "graph/ops/integer_lstm.hpp"
#include "graph/ops/svdf.hpp"

namespace tg::compiler {
namespace {

using ops::IntegerLstm;
using ops::Lstm;
using ops::Svdf;

/// Each step of an LSTM takes commands of its own.
constexpr int64_t kMostLstmSteps = 1024;

/// The operands, of which only the constants have contents.
std::vector<Tensor> operand_tensors(const Graph& graph, const Node& node) {
  std::vector<Tensor> all;
  for (const ValueId id : node.inputs) all.push_back(graph.values[id].constant());
  return all;
}

Sliding fully_connected(Weights weights, const Finish& finish = Finish::scaled({})) {
  return {.finish = finish, .weights = std::make_shared<const Weights>(std::move(weights))};
}

/// A matrix as one row of pixels.
View as_pixels(View matrix) {
  matrix.shape.insert(matrix.shape.begin(), 1);
  matrix.strides.insert(matrix.strides.begin(), matrix.shape[1] * matrix.strides[0]);
  return matrix;
}

/// In place of the hidden state, the NPU keeps its product with the recurrent weights, which starts
/// as zeros too. Those weights are then needed last, and arrive while the gates are computed.
class LstmLowering {
 public:
  explicit LstmLowering(Emitter& e)
      : e_(e),
        op_(*e.node.as<Lstm>()),
        operands_(operand_tensors(e.graph, e.node)),
        rules_(op_, operands_),
        x_(by_time(e.input())),
        out_(by_time(e.output())),
        batch_(x_.shape[1]),
        cells_(out_.shape[2]),
        folds_(x_.shape[0] * batch_ > 1 ? 1 : std::max<int64_t>(std::gcd(cells_, 64) / 16, 1)),
        projection_(layer(Lstm::kWeights, 1)),
        recurrence_(layer(Lstm::kRecurrentWeights, folds_)),
        // The arithmetic of boards saturates the recurrent term by itself, and the other only the
        // sum.
        sum_type_(!op_.is_micro && may_pass_int16() ? DType::I32 : DType::I16) {}

  void run() {
    const size_t first_state = e_.node.inputs.size() - 2;
    const int64_t hidden_zero_point = e_.input_type(first_state).quant->zero_point();
    const Shape by_gate{batch_, Lstm::kGates * cells_};
    const View kept_term = e_.restate(first_state, {sum_type_, by_gate});
    const View cell_state = e_.input(first_state + 1).raw().reshaped({batch_, cells_});
    View fed_back = kept_term;
    View cell = cell_state;
    for (int64_t time = 0; time < x_.shape[0]; ++time) {
      const bool is_last = time + 1 == x_.shape[0];
      const View projected = projected_at(time);
      const View sums = e_.temporary(DType::I16, by_gate);
      const Shape folded{batch_, Lstm::kGates, folds_, cells_ / folds_};
      e_.binary(
          Vector::Kind::Add,
          fed_back.reshaped({batch_, folds_, Lstm::kGates, folded[3]}).transposed({0, 2, 1, 3}),
          projected.reshaped(folded), sums.reshaped(folded));
      const View gates = squash(sums, {{true, IntegerLstm::kGateIntegerBits, cells_},
                                       {false, IntegerLstm::kGateIntegerBits, 3 * cells_}});
      const auto gate = [&](Lstm::Gate which) {
        return gates.slice(1, (std::ranges::find(kOrder, which) - kOrder) * cells_, cells_);
      };
      const View kept = product(gate(Lstm::kForget), cell, rules_.cell.keeping);
      const View added = product(gate(Lstm::kInput), gate(Lstm::kCell), rules_.cell.adding);
      cell = is_last ? cell_state : e_.temporary(DType::I16, cell.shape);
      e_.binary(Vector::Kind::Add, kept, added, cell, Finish::scaled({}).within(rules_.cell.range));
      const View squashed = squash(cell, {{true, rules_.cell.integer_bits, cells_}});
      e_.binary(Vector::Kind::Mul, gate(Lstm::kOutput), squashed,
                out_.at(time).with_zero_point(rules_.cell.hidden_zero_point),
                Finish::scaled(rules_.cell.giving));
      fed_back = is_last ? kept_term : e_.temporary(sum_type_, by_gate);
      slide(e_, recurrence_, as_pixels(out_.at(time).with_zero_point(hidden_zero_point)),
            fed_back.reshaped({1, batch_ * folds_, by_gate[1] / folds_}));
    }
  }

 private:
  static constexpr Lstm::Gate kOrder[] = {Lstm::kCell, Lstm::kInput, Lstm::kForget, Lstm::kOutput};

  View by_time(const View& sequence) const {
    return op_.is_time_major ? sequence : sequence.transposed({1, 0, 2});
  }

  /// Each channel costs a record of bias and scale, 7% of a typical layer's bytes. Rows with equal
  /// records can share one, as the taps of a kernel that slides over a single padded pixel. Each of
  /// `folds` output pixels then has a part of every gate.
  Sliding layer(Lstm::Role role, int64_t folds) const {
    const IntegerLstm::Product product = rules_.product(role, kOrder);
    const int64_t depth = std::ssize(product.weights) / std::ssize(product.bias);
    const int64_t part = cells_ / folds;
    Weights weights;
    for (int64_t channel = 0; channel < Lstm::kGates * part; ++channel) {
      const int64_t row = channel / part * cells_ + channel % part;
      weights.bias.push_back(product.bias[row]);
      weights.scales.push_back(product.scales[row]);
      for (int64_t pixel = folds - 1; pixel >= 0; --pixel) {
        std::copy_n(&product.weights[(row + pixel * part) * depth], depth,
                    std::back_inserter(weights.values));
      }
    }
    Sliding sliding = fully_connected(std::move(weights));
    sliding.x = {.taps = folds, .pad_before = folds - 1};
    return sliding;
  }

  bool may_pass_int16() const {
    const Weights& weights = *recurrence_.weights;
    const int64_t zero = op_.find(Tensors(operands_), Lstm::kHiddenState)->type.quant->zero_point();
    for (size_t row = 0; row < weights.values.size() / cells_; ++row) {
      int64_t most = 0;
      for (const int16_t weight : std::span(weights.values).subspan(row * cells_, cells_))
        most += std::abs(weight) * std::max(INT8_MAX - zero, zero - INT8_MIN);
      if (rescale(most, weights.scales[row / folds_], Rounding::Double) > INT16_MAX) return true;
    }
    return false;
  }

  /// The input's part of the gates' sums. One product serves as many steps as fit kMostBytes.
  View projected_at(int64_t time) {
    constexpr int64_t kMostBytes = 32 << 10;
    if (time == 0 || time == first_projected_ + projected_.shape[0]) {
      const int64_t width = Lstm::kGates * cells_;
      const int64_t steps = std::clamp<int64_t>(
          kMostBytes / (batch_ * width * byte_width(sum_type_)), 1, x_.shape[0] - time);
      first_projected_ = time;
      projected_ = e_.temporary(DType::I16, {steps, batch_, width});
      slide(e_, projection_, x_.slice(0, time, steps).transposed({1, 0, 2}),
            projected_.transposed({1, 0, 2}));
      if (sum_type_ == DType::I32) {
        const View wide = e_.temporary(DType::I32, projected_.shape);
        e_.copy(std::exchange(projected_, wide), wide);
      }
    }
    return projected_.at(time - first_projected_);
  }

  View squash(const View& x, const std::vector<Squashing>& parts) {
    if (!op_.is_micro) return squash_in_q15(e_, x, parts);
    View out = e_.temporary(DType::I16, x.shape);
    int64_t first = 0;
    for (const auto& [is_tanh, integer_bits, channels] : parts) {
      squash16(e_, is_tanh, IntegerLstm::Cell::micro_angle(integer_bits),
               x.slice(1, first, channels), out.slice(1, first, channels));
      first += channels;
    }
    return out;
  }

  View product(const View& a, const View& b, Scale scale) {
    View out = e_.temporary(DType::I16, a.shape);
    e_.binary(Vector::Kind::Mul, a, b, out, Finish::scaled(scale));
    return out;
  }

  Emitter& e_;
  const Lstm& op_;
  std::vector<Tensor> operands_;
  IntegerLstm rules_;
  View x_;
  View out_;
  int64_t batch_;
  int64_t cells_;
  int64_t folds_;  ///< Above 1 only where each weight is used once, and fetching it takes longest.
  Sliding projection_;
  Sliding recurrence_;
  DType sum_type_;
  View projected_;  ///< By time, from `first_projected_` on.
  int64_t first_projected_ = 0;
};

Violation plain_int8_lstm(const NodeOnNpu& s) {
  if (!s.node.as<Lstm>()->is_plain()) return "coupled gates, peepholes or a projection";
  const int64_t steps = s.in().shape[s.node.as<Lstm>()->is_time_major ? 0 : 1];
  return unless(steps <= kMostLstmSteps, "{} steps", steps);
}

Violation modest_recurrence(const NodeOnNpu& s) {
  const size_t states = s.node.inputs.size() - (s.node.as<Lstm>() ? 2 : 1);
  for (size_t i = 1; i < s.node.inputs.size(); ++i) {
    if (s.input(i).is_constant() != (i < states)) return quote(s.input(i).name);
  }
  const TensorType& last = s.input(s.node.inputs.size() - 1).type;
  if (last.dtype == DType::I16 && last.quant->zero_point() != 0)
    return fmt::format("int16 state with zero point {}", last.quant->zero_point());
  // An LSTM's gates lie side by side. An SVDF's state has a pixel for each filter.
  const int64_t longest =
      std::max({s.in().shape.back(), Lstm::kGates * s.out().shape.back(), last.elements()});
  return unless(longest <= std::min(s.limits.extent, s.limits.weight_sum / -INT8_MIN), "{} and {}",
                describe(s.in()), describe(last));
}

}  // namespace

void add_recurrent_layers(Constraints& all) {
  all.operators.insert(all.operators.end(), {"Lstm", "Svdf"});
  all.rules.push_back({{"Lstm"},
                       "an LSTM must have four plain gates, and at most 1024 steps",
                       "start from the float model, or give it fewer steps at a time",
                       plain_int8_lstm});
  all.rules.push_back({{"Lstm", "Svdf"},
                       "weights must be constant, int16 state must have a zero point of 0, and the "
                       "input, the gates and the state may have 65024 elements each",
                       "split the layer",
                       modest_recurrence});
}

void lower_variable_access(Emitter& e) {
  const bool reads = !e.node.outputs.empty();
  e.copy(e.input(reads ? 0 : 1).raw(), (reads ? e.output() : e.input(0)).raw());
}

void lower_lstm(Emitter& e) {
  e.method = e.node.as<Lstm>()->is_micro
                 ? "step by step"
                 : "step by step, with the reference's sigmoid and tanh spelled out; --approximate "
                   "takes tables for them, which are several times as fast";
  LstmLowering(e).run();
}

void lower_svdf(Emitter& e) {
  const std::vector<Tensor> operands = operand_tensors(e.graph, e.node);
  const auto [to_state, to_output] = ops::svdf_scales(operands, e.output_type());
  const int64_t batch = e.input_type().shape[0];
  const int64_t filters = e.input_type(Svdf::kTimeWeights).shape[0];
  const int64_t memory = e.input_type(Svdf::kTimeWeights).shape[1];
  const int64_t units = e.output_type().shape[1];
  const View state = e.input(Svdf::kState).reshaped({batch * filters, memory});

  // The reference saturates a feature before it adds the zero point, and then wraps around.
  Finish finish = Finish::scaled({});
  if (state.zero_point != 0) {
    Shape entries;
    for (int feature = INT8_MIN; feature <= INT8_MAX; ++feature)
      entries.push_back(static_cast<int8_t>(feature + state.zero_point));
    finish = e.table(DType::I8, Tensor::from_ints({DType::I8, {std::ssize(entries)}}, entries));
  }
  const std::span<int8_t> weights = operands[Svdf::kFeatureWeights].as<int8_t>();
  const View features = e.temporary(state.type, {1, batch, filters});
  slide(e,
        fully_connected(
            {{weights.begin(), weights.end()}, Shape(filters), std::vector(filters, to_state)},
            finish),
        as_pixels(e.input()), features);

  // The features replace what a shift of the whole state has moved to each filter's last place.
  const View next = e.temporary(state.type, state.shape);
  const int64_t count = batch * filters * memory;
  if (memory > 1)
    e.copy(state.raw().reshaped({count}).slice(0, 1, count - 1),
           next.reshaped({count}).slice(0, 0, count - 1));
  e.copy(features.reshaped({batch * filters, 1}), next.slice(1, memory - 1, 1));
  e.copy(next, state.raw());

  const Shape by_unit{batch, units, count / batch / units};
  const View products =
      e.wide(Vector::Kind::Mul, next.with_zero_point(state.zero_point).reshaped(by_unit),
             e.input(Svdf::kTimeWeights).reshaped({1, units, by_unit[2]}));
  const View sums = e.wide(Vector::Kind::Add, channel_sums(e, products).reshaped({batch, units}),
                           e.input(Svdf::kBias).raw());
  e.rescale_wide(sums, to_output, e.output());
  e.method = "as a product for its features, and sums of elementwise products over time";
}

}  // namespace tg::compiler
