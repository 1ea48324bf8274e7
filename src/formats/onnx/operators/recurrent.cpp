// RNN, GRU and LSTM, written out step by step.
#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/onnx/operators.hpp"
#include "graph/ops/rules.hpp"

namespace tg::onnx {
namespace {

using namespace ops;
using enum Binary::Kind;
using enum Unary::Kind;

/// One of the node's activations, with its coefficients.
struct Activation {
  std::string name;
  float alpha = 0;
  float beta = 0;

  ValueId operator()(Builder& builder, ValueId x) const {
    if (name == "sigmoid") return builder.unary(Sigmoid, x);
    if (name == "tanh") return builder.unary(Tanh, x);
    if (name == "relu") return builder.clamp(x, {0});
    if (name == "leakyrelu") return builder.unary(LeakyRelu, x, alpha);
    if (name == "elu") return builder.unary(Elu, x, alpha);
    if (name == "hardsigmoid") return builder.unary(HardSigmoid, x, alpha, beta);
    if (name == "affine") return builder.plus(builder.times(x, alpha), beta);
    if (name == "scaledtanh")
      return builder.times(builder.unary(Tanh, builder.times(x, beta)), alpha);
    if (name == "softsign") return builder.binary(Div, x, builder.plus(builder.unary(Abs, x), 1));
    unsupported("activation {} is not supported", quote(name));
  }
};

/// The activations of each direction in turn. Coefficients go in order to those that take them.
std::vector<Activation> read_activations(const Call& call, std::vector<std::string_view> names,
                                         int64_t directions) {
  const size_t count = names.size() * directions;
  for (size_t i = 0; names.size() < count; ++i) names.push_back(std::string_view(names[i]));
  if (call.has("activations")) names = call.texts("activations");
  if (names.size() < count) bad_input("it has {} activations, expected {}", names.size(), count);
  std::vector<Activation> all;
  size_t alphas = 0;
  size_t betas = 0;
  const auto next = [&](std::string_view attribute, size_t& used) {
    if (!call.has(attribute) || used == call.reals(attribute).size()) {
      unsupported("runtimes disagree on the default of {}; state it", attribute);
    }
    return call.reals(attribute)[used++];
  };
  for (const std::string_view name : std::span(names).first(count)) {
    Activation& each = all.emplace_back();
    for (const char c : name)
      each.name += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
    const bool takes_both =
        each.name == "hardsigmoid" || each.name == "affine" || each.name == "scaledtanh";
    if (takes_both || each.name == "leakyrelu" || each.name == "elu")
      each.alpha = next("activation_alpha", alphas);
    if (takes_both) each.beta = next("activation_beta", betas);
  }
  return all;
}

/// The hidden state [batch, size] and, for LSTM, the cell state.
using State = std::vector<ValueId>;

enum class Cell : uint8_t { Rnn, Gru, Lstm };

int64_t gate_count(Cell cell) { return cell == Cell::Lstm ? 4 : cell == Cell::Gru ? 3 : 1; }

/// The weights of one direction, and the step that they make.
class Direction {
 public:
  Direction(Builder& builder, const Call& call, Cell cell, int64_t index,
            std::span<const Activation> activations)
      : builder_(builder),
        call_(call),
        cell_(cell),
        index_(index),
        activations_(activations),
        recurrence_(parameter(2)),
        size_(builder.shape(recurrence_)[1]) {
    const int64_t width = gate_count(cell) * size_;
    if (builder.shape(recurrence_)[0] != width || call.integer("hidden_size", size_) != size_) {
      bad_input("its recurrence weights {} do not fit its hidden size",
                describe(builder.type(recurrence_)));
    }
    if (call.has_input(3)) {
      input_bias_ = builder.slice(parameter(3), 0, 0, width);
      state_bias_ = builder.slice(parameter(3), 0, width, width);
    }
    if (cell == Cell::Gru && !call.flag("linear_before_reset")) {
      candidate_weights_ = builder.slice(recurrence_, 0, 2 * size_, size_);
      recurrence_ = builder.slice(recurrence_, 0, 0, 2 * size_);
    }
    // Only the reset gate of GRU can come between the two biases.
    if (state_bias_ && (cell != Cell::Gru || candidate_weights_)) {
      input_bias_ = builder.binary(Add, *input_bias_, *state_bias_);
      state_bias_.reset();
    }
  }

  int64_t size() const { return size_; }

  /// What the inputs add to the gates, for all steps at once.
  ValueId project(ValueId x) const {
    return product(builder_, x, parameter(1), /*b_is_transposed=*/true, input_bias_);
  }

  State step(ValueId projected, const State& state) const {
    const ValueId recurrent =
        product(builder_, state[0], recurrence_, /*b_is_transposed=*/true, state_bias_);
    if (cell_ == Cell::Gru) return {gru_step(projected, recurrent, state[0])};
    const ValueId sums = builder_.binary(Add, projected, recurrent);
    return cell_ == Cell::Lstm ? lstm_step(sums, state[1]) : State{activate(0, sums)};
  }

 private:
  ValueId parameter(size_t input) const { return builder_.at(call_.input(input), 0, index_); }
  ValueId gate(ValueId gates, int64_t number) const {
    return builder_.slice(gates, builder_.rank(gates) - 1, number * size_, size_);
  }

  ValueId activate(size_t function, ValueId x) const {
    if (call_.has("clip")) x = builder_.clamp(x, {-call_.real("clip"), call_.real("clip")});
    return activations_[function](builder_, x);
  }

  ValueId gru_step(ValueId projected, ValueId recurrent, ValueId hidden) const {
    const ValueId from_input = builder_.slice(projected, 1, 0, 2 * size_);
    const ValueId gates =
        activate(0, builder_.binary(Add, from_input, builder_.slice(recurrent, 1, 0, 2 * size_)));
    const ValueId reset = gate(gates, 1);
    const ValueId recalled = candidate_weights_
                                 ? product(builder_, builder_.binary(Mul, reset, hidden),
                                           *candidate_weights_, /*b_is_transposed=*/true)
                                 : builder_.binary(Mul, reset, gate(recurrent, 2));
    const ValueId candidate = activate(1, builder_.binary(Add, gate(projected, 2), recalled));
    const ValueId change = builder_.binary(Sub, hidden, candidate);
    return builder_.binary(Add, candidate, builder_.binary(Mul, gate(gates, 0), change));
  }

  /// The gates are input, output, forget and candidate.
  State lstm_step(ValueId sums, ValueId cell) const {
    const auto opening = [&](int64_t number, ValueId seen) {
      const ValueId sum = gate(sums, number);
      if (!call_.has_input(7)) return activate(0, sum);
      return activate(
          0, builder_.binary(Add, sum, builder_.binary(Mul, seen, gate(parameter(7), number))));
    };
    const ValueId input = opening(0, cell);
    const ValueId forget = call_.flag("input_forget")
                               ? builder_.binary(Sub, builder_.scalar(1, input), input)
                               : opening(2, cell);
    const ValueId added = builder_.binary(Mul, input, activate(1, gate(sums, 3)));
    const ValueId next = builder_.binary(Add, builder_.binary(Mul, forget, cell), added);
    const ValueId output = opening(1, next);
    return {builder_.binary(Mul, output, activations_[2](builder_, next)), next};
  }

  Builder& builder_;
  const Call& call_;
  Cell cell_;
  int64_t index_;
  std::span<const Activation> activations_;
  ValueId recurrence_;
  int64_t size_;
  std::optional<ValueId> candidate_weights_;
  std::optional<ValueId> input_bias_;
  std::optional<ValueId> state_bias_;
};

/// The steps' outputs [steps, 1, batch, size], and then each last state [1, batch, size]. `x` is
/// [steps, batch, inputs].
Results unroll(Builder& builder, const Call& call, const Direction& direction, ValueId x,
               State state, bool backwards) {
  const Shape shape = builder.shape(x);
  const ValueId projected = direction.project(x);
  const auto is_full = [&](ValueId lengths) {
    return builder.is_constant(lengths) && builder.contents(lengths).doubles() ==
                                               std::vector(shape[1], static_cast<double>(shape[0]));
  };
  const bool has_lengths = call.has_input(4) && !is_full(call.input(4));
  std::vector<ValueId> outputs;
  for (int64_t i = 0; i < shape[0]; ++i) {
    const int64_t time = backwards ? shape[0] - 1 - i : i;
    State next = direction.step(builder.at(projected, 0, time), state);
    ValueId output = next[0];
    if (has_lengths) {
      const ValueId lengths =
          builder.cast(builder.reshape(call.input(4), {shape[1], 1}), DType::I64);
      const ValueId is_real =
          builder.compare(Compare::Kind::Greater, lengths, builder.integer(time));
      output = builder.select(is_real, output, builder.scalar(0, x));
      for (size_t part = 0; part < state.size(); ++part)
        next[part] = builder.select(is_real, next[part], state[part]);
    }
    state = next;
    outputs.push_back(builder.reshape(output, {1, 1, shape[1], direction.size()}));
  }
  if (backwards) std::reverse(outputs.begin(), outputs.end());
  Results results{builder.concat(outputs, 0)};
  for (const ValueId part : state) results.push_back(builder.unsqueeze(part, 0));
  return results;
}

template <Cell kCell>
Results recurrent(Builder& builder, const Call& call) {
  for (const size_t index : {0, 1, 2})
    expect_rank("input or weight tensor", builder.type(call.input(index)), 3);
  const bool batch_first = call.flag("layout");
  const auto swapped = [&](ValueId x) { return batch_first ? builder.transpose(x, {1, 0, 2}) : x; };
  const ValueId x = swapped(call.input(0));
  if (builder.type(x).elements() == 0) unsupported("its input is empty");
  const std::string_view way = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const int64_t directions = way == "bidirectional" ? 2 : 1;
  std::vector<std::string_view> defaults{"Tanh"};
  if (kCell != Cell::Rnn) defaults.insert(defaults.begin(), "Sigmoid");
  if (kCell == Cell::Lstm) defaults.emplace_back("Tanh");
  const std::vector<Activation> activations = read_activations(call, defaults, directions);

  Results results;
  for (int64_t index = 0; index < directions; ++index) {
    const Direction direction(builder, call, kCell, index,
                              std::span(activations).subspan(index * defaults.size()));
    const TensorType state_type{builder.dtype(x), {builder.shape(x)[1], direction.size()}};
    State state;
    for (size_t input = 5; input <= (kCell == Cell::Lstm ? 6 : 5); ++input) {
      state.push_back(call.has_input(input) ? builder.at(swapped(call.input(input)), 0, index)
                                            : builder.filled(state_type, 0));
      if (builder.type(state.back()) != state_type)
        bad_input("its initial state is {}", describe(builder.type(call.input(input))));
    }
    Results own = unroll(builder, call, direction, x, state, way == "reverse" || index == 1);
    for (size_t i = 0; i < results.size(); ++i)
      own[i] = builder.concat({results[i], own[i]}, i == 0 ? 1 : 0);
    results = own;
  }
  if (batch_first) results[0] = builder.transpose(results[0], {2, 0, 1, 3});
  for (ValueId& state : std::span(results).subspan(1)) state = swapped(state);
  return results;
}

constexpr Operator kRecurrentOperators[] = {
    {"RNN", recurrent<Cell::Rnn>, 6,
     "activation_alpha activation_beta activations clip direction hidden_size layout"},
    {"GRU", recurrent<Cell::Gru>, 6,
     "activation_alpha activation_beta activations clip direction hidden_size layout "
     "linear_before_reset"},
    {"LSTM", recurrent<Cell::Lstm>, 8,
     "activation_alpha activation_beta activations clip direction hidden_size input_forget layout"},
};

}  // namespace

std::span<const Operator> recurrent_operators() { return kRecurrentOperators; }

}  // namespace tg::onnx
