// Products, normalisations, attention and recurrent layers.
#include <cfloat>
#include <cmath>

#include "base/error.hpp"
#include "formats/torch/call.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/softmax.hpp"

namespace tg::torch {
namespace {

Results linear(const Call& call) {
  return {onnx::product(call.builder, call.x(), call.tensor("weight"), true,
                        call.optional_tensor("bias"))};
}

Results matmul(const Call& call) {
  return call.onnx("MatMul", {call.x(), call.tensor(call.name_at(1))});
}

/// beta * x + alpha * (a times b).
Results add_matmul(const Call& call) {
  Builder& builder = call.builder;
  const double beta = call.real("beta", 1);
  const ValueId bias = builder.times(call.x(), beta);
  const ValueId a = builder.times(call.tensor(call.name_at(1)), call.real("alpha", 1));
  return {onnx::product(builder, a, call.tensor(call.name_at(2)), false,
                        beta == 0 ? std::nullopt : std::optional(bias))};
}

Results einsum(const Call& call) {
  call.ignore({"path"});
  const Results operands = call.tensors("tensors");
  const std::string equation = call.text("equation");
  return call.onnx("Einsum", {operands.begin(), operands.end()}, {{"equation", equation}});
}

OnnxAttribute epsilon_of(const Call& call, double fallback = 1e-5) {
  call.ignore({"momentum", "cudnn_enable", "cudnn_enabled"});
  return {"epsilon", static_cast<float>(call.real("eps", fallback))};
}

/// The weight or the bias of a normalisation, which by default changes nothing.
ValueId affine_part(const Call& call, std::string_view name, const Shape& shape) {
  if (call.has(name)) return call.operand(name, call.builder.dtype(call.x()));
  return call.builder.filled({call.builder.dtype(call.x()), shape}, name == "weight" ? 1 : 0);
}

onnx::Operands with_affine_channels(const Call& call) {
  const Shape shape = call.builder.shape(call.x());
  const Shape channels{shape[onnx::normal_axis(1, std::ssize(shape))]};
  return {call.x(), affine_part(call, "weight", channels), affine_part(call, "bias", channels)};
}

Results with_running_statistics(const Call& call) {
  onnx::Operands inputs = with_affine_channels(call);
  inputs.insert(inputs.end(), {call.tensor("running_mean"), call.tensor("running_var")});
  return call.onnx("BatchNormalization", inputs, {epsilon_of(call)});
}

Results batch_norm(const Call& call) {
  if (!call.flag("training")) return with_running_statistics(call);
  if (call.has("running_mean")) refuse_training();
  // The statistics are over the whole batch, which is therefore taken as one image.
  Builder& builder = call.builder;
  onnx::Operands inputs = with_affine_channels(call);
  const ValueId by_channel = builder.move_axis(call.x(), 1, 0);
  const Shape shape = builder.shape(by_channel);
  inputs[0] = builder.reshape(by_channel, {1, shape[0], onnx::span_count(shape, 1)});
  const ValueId y = call.onnx_value("InstanceNormalization", inputs, {epsilon_of(call)});
  return {builder.move_axis(builder.reshape(y, shape), 0, 1)};
}

Results instance_norm(const Call& call) {
  if (!call.flag("use_input_stats")) return with_running_statistics(call);
  if (call.has("running_mean")) refuse_training();
  return call.onnx("InstanceNormalization", with_affine_channels(call), {epsilon_of(call)});
}

Results group_norm(const Call& call) {
  call.ignore({"N", "C", "HxW"});
  const int64_t groups = call.integer(call.has("group") ? "group" : "num_groups");
  return call.onnx("GroupNormalization", with_affine_channels(call),
                   {epsilon_of(call), {"num_groups", groups}});
}

Results layer_norm(const Call& call) {
  const Shape shape = call.integers("normalized_shape");
  const OnnxAttribute axis{"axis", -std::ssize(shape)};
  const ValueId weight = affine_part(call, "weight", shape);
  if (call.type.find("rms") != std::string::npos)
    return call.onnx("RMSNormalization", {call.x(), weight}, {epsilon_of(call, FLT_EPSILON), axis});
  return call.onnx("LayerNormalization", {call.x(), weight, affine_part(call, "bias", shape)},
                   {epsilon_of(call), axis});
}

Results attention(const Call& call) {
  using enum ops::Binary::Kind;
  Builder& builder = call.builder;
  if (call.real("dropout_p", 0) > 0) refuse_training();
  const ValueId queries = call.x();
  const Shape shape = builder.shape(queries);
  const int64_t last = onnx::normal_axis(-2, std::ssize(shape)) + 1;
  const auto for_each_head = [&](ValueId x) {
    if (!call.flag("enable_gqa")) return x;
    const int64_t axis = onnx::normal_axis(-3, builder.rank(x));
    const int64_t heads = shape[onnx::normal_axis(-3, std::ssize(shape))];
    const int64_t own = builder.shape(x)[axis];
    return own == heads ? x
                        : builder.pick(x, axis, heads, [&](int64_t i) { return i * own / heads; });
  };
  const ValueId keys = for_each_head(call.tensor("key"));
  const ValueId columns = builder.move_axis(keys, builder.rank(keys) - 1, builder.rank(keys) - 2);
  ValueId scores = builder.times(onnx::product(builder, queries, columns),
                                 call.real("scale", 1 / std::sqrt(shape[last])));
  std::optional<ValueId> mask = call.optional_tensor("attn_mask");
  if (call.flag("is_causal")) {
    if (mask) unsupported("it is causal and has a mask");
    const int64_t count = builder.shape(scores).back();
    mask = builder.table({DType::Bool, {shape[last - 1], count}},
                         [&](int64_t i) { return i % count <= i / count; });
  }
  // PyTorch gives zeros for a query that may see no key. A finite mask keeps such a row finite.
  std::optional<ValueId> sees_any;
  if (mask && builder.dtype(*mask) == DType::Bool) {
    const double never = builder.dtype(scores) == DType::F16 ? -0x1p15 : -FLT_MAX;
    sees_any = builder.reduce(ops::Reduce::Kind::Max, *mask,
                              {onnx::normal_axis(-1, builder.rank(*mask))}, true);
    mask = builder.select(*mask, builder.scalar(0, scores), builder.scalar(never, scores));
  }
  if (mask) scores = builder.binary(Add, scores, builder.cast(*mask, builder.dtype(scores)));
  const ValueId weights = builder.add(ops::Softmax{}, {scores});
  const ValueId y = onnx::product(builder, weights, for_each_head(call.tensor("value")));
  const bool all_see =
      !sees_any || (builder.is_constant(*sees_any) &&
                    std::ranges::count(builder.contents(*sees_any).bytes(), 0) == 0);
  return {all_see ? y : builder.binary(Mul, y, builder.cast(*sees_any, builder.dtype(y)))};
}

/// One layer of an LSTM or a GRU has two matrices, and perhaps two biases, for each direction.
/// Gives ONNX's three operands, whose gates are in another order.
onnx::Operands recurrent_weights(Builder& builder, std::span<const ValueId> parameters,
                                 size_t directions, const Shape& gate_order) {
  const size_t each = parameters.size() / directions;
  const auto stacked = [&](size_t role) {
    Results parts;
    for (size_t direction = 0; direction < directions; ++direction) {
      const ValueId x = parameters[direction * each + role];
      ops::expect_axis(0, builder.type(x));
      const int64_t cells = builder.shape(x)[0] / std::ssize(gate_order);
      parts.push_back(builder.unsqueeze(
          builder.pick(x, 0, cells * std::ssize(gate_order),
                       [&](int64_t i) { return gate_order[i / cells] * cells + i % cells; }),
          0));
    }
    return builder.concat(parts, 0);
  };
  onnx::Operands operands{stacked(0), stacked(1), std::nullopt};
  if (each == 4) operands[2] = builder.concat({stacked(2), stacked(3)}, 1);
  return operands;
}

/// Gives the outputs of all steps, and then the last states. `x` has the time first.
Results recurrent_layer(const Call& call, ValueId x, std::span<const ValueId> parameters,
                        const Results& firsts, int64_t directions) {
  Builder& builder = call.builder;
  const bool is_lstm = call.type.starts_with("aten.lstm");
  if (firsts.size() != (is_lstm ? 2U : 1U)) bad_input("it has {} states", firsts.size());
  ops::expect_rank("state", builder.type(firsts[0]), 3);
  onnx::Operands inputs = recurrent_weights(builder, parameters, directions,
                                            is_lstm ? Shape{0, 3, 1, 2} : Shape{1, 0, 2});
  inputs.insert(inputs.begin(), x);
  inputs.emplace_back();
  inputs.insert(inputs.end(), firsts.begin(), firsts.end());
  return call.onnx(is_lstm ? "LSTM" : "GRU", inputs,
                   {{"direction", directions == 2 ? "bidirectional" : "forward"},
                    {"hidden_size", builder.shape(firsts[0])[2]},
                    {"linear_before_reset", int64_t{1}}},
                   1 + firsts.size());
}

Results first_states(const Call& call) {
  return call.is_tensor("hx") ? Results{call.tensor("hx")} : call.tensors("hx");
}

Results recurrent_cell(const Call& call) {
  Builder& builder = call.builder;
  Results parameters{call.tensor("w_ih"), call.tensor("w_hh")};
  if (call.has("b_ih"))
    parameters.insert(parameters.end(), {call.tensor("b_ih"), call.tensor("b_hh")});
  Results states = first_states(call);
  for (ValueId& state : states) state = builder.unsqueeze(state, 0);
  const Results results =
      recurrent_layer(call, builder.unsqueeze(call.x(), 0), parameters, states, 1);
  for (size_t i = 0; i < states.size(); ++i) states[i] = builder.at(results[i + 1], 0, 0);
  return states;
}

Results recurrent(const Call& call) {
  Builder& builder = call.builder;
  const bool trains = call.flag("train");
  if (call.real("dropout") > 0 && trains) refuse_training();
  const int64_t directions = call.flag("bidirectional") ? 2 : 1;
  const int64_t layers = call.integer("num_layers");
  const Results parameters = call.tensors("params");
  const int64_t each = directions * (call.flag("has_biases") ? 4 : 2);
  ops::expect_range("count of layers", layers, 1, std::ssize(parameters));
  if (std::ssize(parameters) != layers * each) unsupported("it has a projection");
  const Results firsts = first_states(call);
  const Shape swap = call.flag("batch_first") ? Shape{1, 0, 2} : Shape{0, 1, 2};
  ValueId x = builder.transpose(call.x(), swap);
  std::vector<Results> lasts(firsts.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    Results own;
    for (const ValueId first : firsts)
      own.push_back(builder.slice(first, 0, layer * directions, directions));
    const Results results = recurrent_layer(
        call, x, std::span(parameters).subspan(layer * each, each), own, directions);
    const Shape shape = builder.shape(results[0]);
    x = builder.reshape(builder.transpose(results[0], {0, 2, 1, 3}),
                        {shape[0], shape[2], shape[1] * shape[3]});
    for (size_t i = 0; i < lasts.size(); ++i) lasts[i].push_back(results[i + 1]);
  }
  Results results{builder.transpose(x, swap)};
  for (const Results& last : lasts) results.push_back(builder.concat(last, 0));
  return results;
}

constexpr Operator kAtenLayers[] = {
    {"linear", linear},
    {"matmul mm bmm mv dot", matmul},
    {"addmm baddbmm", add_matmul},
    {"einsum", einsum},
    {"batch_norm native_batch_norm _native_batch_norm_legit _native_batch_norm_legit_no_training",
     batch_norm},
    {"instance_norm", instance_norm},
    {"group_norm native_group_norm", group_norm},
    {"layer_norm native_layer_norm rms_norm", layer_norm},
    {"scaled_dot_product_attention", attention},
    {"lstm gru", recurrent},
    {"lstm_cell gru_cell", recurrent_cell},
};

}  // namespace

std::span<const Operator> layer_operators() { return kAtenLayers; }

}  // namespace tg::torch
