// The layers that keep state in variable tensors.

#include <algorithm>

#include "formats/tflite/builtins.hpp"
#include "formats/tflite/import/importer.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/concat.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/hybrid.hpp"
#include "graph/ops/lstm.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/svdf.hpp"

namespace tg::tflite {
namespace {

ValueId state_input(Importer& in, size_t index) {
  if (!in.surroundings().is_state(in.input(index))) bad_input("its input {} is no variable", index);
  // State outlives an inference, so no other value may share its memory.
  in.graph().values[in.input(index)].arena_offset.reset();
  return in.input(index);
}

void svdf(Importer& in) {
  const auto& options = in.options<fb::SVDFOptions>();
  ops::expect_rank("weight tensor", in.input_type(1), 2);
  const int64_t filters = in.input_type(1).shape[0];
  if (options.rank() < 1 || filters % options.rank() != 0)
    bad_input("its rank {} does not divide its {} filters", options.rank(), filters);
  const TensorType bias{in.input_type(0).quant ? DType::I32 : DType::F32,
                        {filters / options.rank()}};
  in.reserve(bias);
  ops::Svdf op;
  op.bounds = bounds_of(options.activation());
  op.is_symmetric = !options.asymmetric_quantize_inputs();
  in.finish(
      op, {in.input(0), in.input(1), in.input(2),
           in.has_input(3) ? in.reshape(in.input(3), bias.shape) : in.constant(Tensor::zeros(bias)),
           state_input(in, 4)});
}

/// Only UNIDIRECTIONAL_SEQUENCE_LSTM and SVDF are known on integers. Weights may have 8 bits.
void expect_floats(const Importer& in) {
  for (size_t i = 0; i < in.input_count(); ++i) {
    if (!in.has_input(i) || in.input_type(i).dtype == DType::F32) continue;
    if (i == 0 || !ops::is_hybrid_weight(in.input_type(i))) unsupported("it is not in floats");
  }
}

ValueId joined(Importer& in, int64_t axis, const std::vector<ValueId>& parts) {
  ops::Concat concat;
  concat.axis = axis;
  return in.add(concat, parts);
}

/// `run` takes a sequence, and whether it is the reversed one. A second input, from
/// `auxiliary_index`, is for stacking such layers.
template <class Options, class Run>
void finish_both_ways(Importer& in, const Options& options, size_t auxiliary_index,
                      const Run& run) {
  expect_floats(in);
  ops::expect_rank("input", in.input_type(0), 3);
  if (in.has_input(auxiliary_index)) unsupported("it has an auxiliary input");
  const int axis = options.time_major() ? 0 : 1;
  const int64_t steps = in.input_type(0).shape[axis];
  const auto reversed = [&](ValueId x) { return in.slice(x, axis, steps - 1, steps, -1); };
  std::vector<ValueId> results{run(in.input(0), false), reversed(run(reversed(in.input(0)), true))};
  if (options.merge_outputs()) results = {joined(in, 2, results)};
  for (const ValueId result : results) in.finish_copy(result, in.type(result).shape);
}

template <class Options>
ops::Lstm lstm_of(const Options& options) {
  if (options.activation() < fb::Activation::NONE || options.activation() > fb::Activation::TANH)
    unsupported("its activation is number {}", static_cast<int>(options.activation()));
  ops::Lstm op;
  op.activation = static_cast<ops::Lstm::Activation>(options.activation());
  op.cell_limit = options.cell_clip();
  op.projection_limit = options.proj_clip();
  op.is_symmetric = !options.asymmetric_quantize_inputs();
  if constexpr (requires { options.time_major(); }) op.is_time_major = options.time_major();
  return op;
}

/// Fills in the roles. The weights and the two states start at those inputs.
std::vector<ValueId> lstm_operands(Importer& in, ops::Lstm& op, ValueId x,
                                   size_t weights_index = ops::Lstm::kWeights,
                                   size_t state_index = ops::Lstm::kHiddenState) {
  std::vector<ValueId> operands;
  const auto take = [&](size_t role, ValueId value) {
    op.roles.push_back(static_cast<int64_t>(role));
    operands.push_back(value);
  };
  take(ops::Lstm::kX, x);
  for (size_t role = ops::Lstm::kWeights; role < ops::Lstm::kHiddenState; ++role) {
    const size_t index = weights_index + role - ops::Lstm::kWeights;
    if (in.has_input(index)) take(role, in.input(index));
  }
  take(ops::Lstm::kHiddenState, state_input(in, state_index));
  take(ops::Lstm::kCellState, state_input(in, state_index + 1));
  if (in.code() == Code::BIDIRECTIONAL_SEQUENCE_LSTM) return operands;
  for (size_t role = ops::Lstm::kNormWeights; role < in.input_count(); ++role) {
    if (in.has_input(role)) take(role, in.input(role));
  }
  return operands;
}

void sequence_lstm(Importer& in) {
  const auto& options = in.options<fb::UnidirectionalSequenceLSTMOptions>();
  if (options.diagonal_recurrent_tensors()) unsupported("its recurrent weights are diagonal");
  ops::Lstm op = lstm_of(options);
  const std::vector<TensorType> inner = in.surroundings().intermediates(in.source());
  if (inner.size() == ops::Lstm::kGates + 1 && inner.back().quant) {
    op.hidden_scale = inner.back().quant->scale();
    op.hidden_zero_point = inner.back().quant->zero_point();
  }
  const std::vector<ValueId> operands = lstm_operands(in, op, in.input(0));
  in.finish(op, operands);
}

/// The input [batch, depth] of a layer that takes one step, as a sequence.
ValueId single_step(Importer& in) {
  expect_floats(in);
  ops::expect_rank("input", in.input_type(0), 2);
  const Shape shape = in.input_type(0).shape;
  return in.reshape(in.input(0), {shape[0], 1, shape[1]});
}

void finish_single_step(Importer& in, ValueId sequence) {
  const Shape shape = in.type(sequence).shape;
  in.finish_copy(sequence, {shape[0], shape[2]});
}

void lstm_step(Importer& in) {
  const auto& options = in.options<fb::LSTMOptions>();
  if (options.kernel_type() != 0) unsupported("it is the basic kernel");
  ops::Lstm op = lstm_of(options);
  const std::vector<ValueId> operands = lstm_operands(in, op, single_step(in));
  finish_single_step(in, in.add(op, operands));
}

void bidirectional_lstm(Importer& in) {
  // Where the backward weights, the states and the auxiliary input start.
  constexpr size_t kBackward = 18;
  constexpr size_t kStates = 35;
  constexpr size_t kAuxiliary = 39;
  const auto& options = in.options<fb::BidirectionalSequenceLSTMOptions>();
  finish_both_ways(in, options, kAuxiliary, [&](ValueId x, bool is_backward) {
    ops::Lstm op = lstm_of(options);
    const std::vector<ValueId> operands =
        lstm_operands(in, op, x, is_backward ? kBackward : 1, is_backward ? kStates + 2 : kStates);
    return in.add(op, operands);
  });
}

/// Writes a plain recurrent layer out step by step, with its state in a variable. From `first` on,
/// the inputs are its weights, recurrent weights, bias and state.
template <class Options>
ValueId unrolled_rnn(Importer& in, ValueId x, size_t first, bool is_time_major,
                     const Options& options) {
  const fb::Activation activation = options.activation();
  const auto product = [&](const std::vector<ValueId>& operands) {
    if (!in.type(operands[1]).quant) return in.add(ops::FullyConnected{}, operands);
    auto hybrid = of_kind<ops::Hybrid>(ops::Hybrid::Kind::FullyConnected);
    hybrid.is_symmetric = !options.asymmetric_quantize_inputs();
    return in.add(hybrid, operands);
  };
  constexpr int64_t kBytesPerStep = 256;
  ops::expect_rank("input", in.type(x), 3);
  const int axis = is_time_major ? 0 : 1;
  const int64_t steps = in.type(x).shape[axis];
  if (in.type(x).elements() == 0) unsupported("its input is empty");
  in.reserve({DType::U8, {steps, kBytesPerStep}});
  const bool is_tanh = activation == fb::Activation::TANH;
  ops::Clamp clamp;
  if (!is_tanh) clamp.bounds = bounds_of(activation);
  const ValueId driven = product({x, in.input(first), in.input(first + 2)});
  Shape step_shape = in.type(driven).shape;
  step_shape[axis] = 1;
  const ValueId tensor = state_input(in, first + 3);
  const Shape state_shape{step_shape[1 - axis], step_shape[2]};
  if (in.type(tensor).shape != state_shape) unsupported("its state does not fit its batch");
  const std::string name = fmt::format("{}/{}", in.graph().values[tensor].name, tensor);
  // LiteRT reads no variable that has not been assigned.
  in.reserve(in.type(tensor));
  in.surroundings().variables().initialise(
      name, {name, in.type(tensor), Tensor::zeros(in.type(tensor)).storage});
  ValueId hidden = in.surroundings().variables().read(in.graph(), name, {name, in.type(tensor)});
  std::vector<ValueId> results;
  for (int64_t step = 0; step < steps; ++step) {
    const ValueId own = in.reshape(in.slice(driven, axis, step, 1), state_shape);
    const ValueId sum =
        in.binary(ops::Binary::Kind::Add, own, product({hidden, in.input(first + 1)}));
    hidden =
        is_tanh ? in.add(of_kind<ops::Unary>(ops::Unary::Kind::Tanh), {sum}) : in.add(clamp, {sum});
    results.push_back(in.reshape(hidden, step_shape));
  }
  in.surroundings().variables().write(in.graph(), name, hidden);
  return joined(in, axis, results);
}

void rnn_step(Importer& in) {
  finish_single_step(in, unrolled_rnn(in, single_step(in), 1, false, in.options<fb::RNNOptions>()));
}

void sequence_rnn(Importer& in) {
  expect_floats(in);
  const auto& options = in.options<fb::SequenceRNNOptions>();
  const ValueId result = unrolled_rnn(in, in.input(0), 1, options.time_major(), options);
  in.finish_copy(result, in.type(result).shape);
}

void bidirectional_rnn(Importer& in) {
  constexpr size_t kBackward = 5;
  constexpr size_t kAuxiliary = 9;
  const auto& options = in.options<fb::BidirectionalSequenceRNNOptions>();
  finish_both_ways(in, options, kAuxiliary, [&](ValueId x, bool is_backward) {
    return unrolled_rnn(in, x, is_backward ? kBackward : 1, options.time_major(), options);
  });
}

constexpr std::pair<Code, void (*)(Importer&)> kRecurrentImports[] = {
    {Code::SVDF, svdf},
    {Code::LSTM, lstm_step},
    {Code::UNIDIRECTIONAL_SEQUENCE_LSTM, sequence_lstm},
    {Code::BIDIRECTIONAL_SEQUENCE_LSTM, bidirectional_lstm},
    {Code::RNN, rnn_step},
    {Code::UNIDIRECTIONAL_SEQUENCE_RNN, sequence_rnn},
    {Code::BIDIRECTIONAL_SEQUENCE_RNN, bidirectional_rnn},
};

}  // namespace

bool import_recurrent(Importer& in) {
  const auto function = kind_of(kRecurrentImports, in.code());
  if (function) (*function)(in);
  return function.has_value();
}

}  // namespace tg::tflite
