// Matrix products, reductions, softmax and losses.
#include <algorithm>

#include "formats/onnx/operators.hpp"
#include "graph/ops/arg_max.hpp"
#include "graph/ops/cumulative_sum.hpp"
#include "graph/ops/fully_connected.hpp"
#include "graph/ops/matmul.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/softmax.hpp"

namespace tg::onnx {
namespace {

using namespace ops;

Results matmul(Builder& builder, const Call& call) {
  ValueId a = call.input(0);
  ValueId b = call.input(1);
  const bool a_is_vector = builder.rank(a) == 1;
  const bool b_is_vector = builder.rank(b) == 1;
  if (a_is_vector) a = builder.reshape(a, {1, builder.shape(a)[0]});
  if (b_is_vector) b = builder.reshape(b, {builder.shape(b)[0], 1});
  const ValueId result = product(builder, a, b);
  Shape shape = builder.shape(result);
  if (a_is_vector) shape.erase(shape.end() - 2);
  if (b_is_vector) shape.pop_back();
  return {builder.reshape(result, shape)};
}

Results gemm(Builder& builder, const Call& call) {
  ValueId a = call.input(0);
  expect_rank("first input", builder.type(a), 2);
  expect_rank("second input", builder.type(call.input(1)), 2);
  if (call.flag("transA")) a = builder.transpose(a, {1, 0});
  std::optional<ValueId> bias;
  if (call.has_input(2)) bias = builder.times(call.input(2), call.real("beta", 1));
  const float alpha = call.real("alpha", 1);
  if (alpha == 1) return {product(builder, a, call.input(1), call.flag("transB"), bias)};
  const ValueId scaled =
      builder.times(product(builder, a, call.input(1), call.flag("transB")), alpha);
  return {bias ? builder.binary(Binary::Kind::Add, scaled, *bias) : scaled};
}

std::vector<int64_t> reduced_axes(const Builder& builder, const Call& call) {
  const int rank = builder.rank(call.input(0));
  const std::vector<int64_t> axes = call.list("axes", 1).value_or(std::vector<int64_t>());
  if (axes.empty() && !call.flag("noop_with_empty_axes")) return axes_from(0, rank);
  return normal_axes(axes, rank);
}

/// Reduces x, which has the shape of the node's input, as the node says.
ValueId reduce_as(Builder& builder, const Call& call, Reduce::Kind kind, ValueId x) {
  return builder.reduce(kind, x, reduced_axes(builder, call), call.flag("keepdims", true));
}

template <Reduce::Kind kKind>
Results reduce(Builder& builder, const Call& call) {
  return {reduce_as(builder, call, kKind, call.input(0))};
}

Results reduce_l1(Builder& builder, const Call& call) {
  const ValueId magnitudes = builder.unary(Unary::Kind::Abs, call.input(0));
  return {reduce_as(builder, call, Reduce::Kind::Sum, magnitudes)};
}

Results reduce_sum_square(Builder& builder, const Call& call) {
  const ValueId squares = builder.binary(Binary::Kind::Mul, call.input(0), call.input(0));
  return {reduce_as(builder, call, Reduce::Kind::Sum, squares)};
}

Results reduce_l2(Builder& builder, const Call& call) {
  return {builder.unary(Unary::Kind::Sqrt, reduce_sum_square(builder, call)[0])};
}

Results reduce_log_sum(Builder& builder, const Call& call) {
  return {builder.unary(Unary::Kind::Log, reduce<Reduce::Kind::Sum>(builder, call)[0])};
}

/// The terms of log(sum(exp(x))) = peak + log_sum, in a form that cannot overflow.
struct LogSumExp {
  ValueId peak;
  ValueId shifted;  ///< x - peak
  ValueId log_sum;

  LogSumExp(Builder& builder, ValueId x, const std::vector<int64_t>& axes)
      : peak(builder.reduce(Reduce::Kind::Max, x, axes, true)),
        shifted(builder.binary(Binary::Kind::Sub, x, peak)),
        log_sum(
            builder.unary(Unary::Kind::Log,
                          builder.reduce(Reduce::Kind::Sum,
                                         builder.unary(Unary::Kind::Exp, shifted), axes, true))) {}
};

Results reduce_log_sum_exp(Builder& builder, const Call& call) {
  const LogSumExp terms(builder, call.input(0), reduced_axes(builder, call));
  const ValueId result = builder.binary(Binary::Kind::Add, terms.peak, terms.log_sum);
  // Reducing axes of extent 1 drops them where the node wants that.
  return {call.flag("keepdims", true) ? result
                                      : reduce_as(builder, call, Reduce::Kind::Max, result)};
}

ValueId index_of_largest(Builder& builder, const Call& call, ValueId x) {
  Shape shape = builder.shape(x);
  ArgMax op;
  op.axis = normal_axis(call.integer("axis", 0), builder.rank(x));
  const int64_t last = shape[op.axis] - 1;
  const bool from_end = call.flag("select_last_index");
  ValueId index = builder.add(op, {from_end ? builder.slice(x, op.axis, last, last + 1, -1) : x});
  if (from_end) {
    const ValueId last_index = builder.scalar(static_cast<double>(last), index);
    index = builder.binary(Binary::Kind::Sub, last_index, index);
  }
  shape[op.axis] = 1;
  return call.flag("keepdims", true) ? builder.reshape(index, shape) : index;
}

Results arg_max(Builder& builder, const Call& call) {
  return {index_of_largest(builder, call, call.input(0))};
}

Results arg_min(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  // Negating would wrap unsigned integers and the least of signed ones; inverting their bits does
  // not.
  const ValueId reversed = is_float(builder.dtype(x)) ? builder.unary(Unary::Kind::Neg, x)
                                                      : call.as("BitwiseNot", {x})[0];
  return {index_of_largest(builder, call, reversed)};
}

/// Before opset 13, softmax spans its axis and all later ones.
std::vector<int64_t> softmax_axes(const Builder& builder, const Call& call) {
  const int rank = builder.rank(call.input(0));
  if (call.opset() >= 13) return {normal_axis(call.integer("axis", -1), rank)};
  return axes_from(normal_axis(call.integer("axis", 1), rank), rank);
}

Results softmax(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const Shape shape = builder.shape(x);
  const std::vector<int64_t> axes = softmax_axes(builder, call);
  const int64_t axis = axes.front();
  if (axes.size() > 1) {
    Shape rows(shape.begin(), shape.begin() + axis);
    rows.push_back(element_count(std::span(shape).subspan(axis)));
    return {builder.reshape(builder.add(Softmax{}, {builder.reshape(x, rows)}), shape)};
  }
  std::vector<int64_t> to_last = axes_from(0, builder.rank(x));
  std::vector<int64_t> back = to_last;
  std::rotate(to_last.begin() + axis, to_last.begin() + axis + 1, to_last.end());
  std::rotate(back.begin() + axis, back.end() - 1, back.end());
  return {builder.transpose(builder.add(Softmax{}, {builder.transpose(x, to_last)}), back)};
}

Results log_softmax(Builder& builder, const Call& call) {
  const LogSumExp terms(builder, call.input(0), softmax_axes(builder, call));
  return {builder.binary(Binary::Kind::Sub, terms.shifted, terms.log_sum)};
}

Results hardmax(Builder& builder, const Call& call) {
  const ValueId x = call.input(0);
  const Shape shape = builder.shape(x);
  const std::vector<int64_t> axes = softmax_axes(builder, call);
  const int64_t extent = span_count(shape, axes.front(), axes.back() + 1);
  const ValueId lines = builder.reshape(
      x, {span_count(shape, 0, axes.front()), extent, span_count(shape, axes.back() + 1)});
  ArgMax op;
  op.axis = 1;
  const ValueId best = builder.unsqueeze(builder.add(op, {lines}), 1);
  return {builder.reshape(
      builder.cast(builder.compare(Compare::Kind::Equal, best, builder.iota(extent, 1)),
                   builder.dtype(x)),
      shape)};
}

Results cumulative_sum(Builder& builder, const Call& call) {
  ValueId x = call.input(0);
  CumulativeSum op;
  op.axis = normal_axis(call.whole_number(1, "axis"), builder.rank(x));
  const int64_t extent = builder.shape(x)[op.axis];
  const auto in_order = [&](ValueId values) {
    return call.flag("reverse") ? builder.slice(values, op.axis, extent - 1, extent, -1) : values;
  };
  x = in_order(x);
  if (call.flag("exclusive")) x = builder.slice(builder.pad(x, op.axis, 1, 0), op.axis, 0, extent);
  return {in_order(builder.add(op, {x}))};
}

/// The inputs after the first are the targets and the weights of the classes.
ValueId likelihood_loss(Builder& builder, const Call& call, ValueId log_likelihoods) {
  ValueId targets = builder.cast(call.input(1), DType::I64);
  ValueId weights = builder.broadcast(builder.scalar(1, log_likelihoods), builder.shape(targets));
  std::optional<ValueId> ignored;
  if (call.has("ignore_index")) {
    ignored = builder.compare(Compare::Kind::Equal, targets,
                              builder.integer(call.integer("ignore_index")));
    targets = builder.select(*ignored, builder.integer(0), targets);
  }
  if (call.has_input(2)) weights = builder.gather(call.input(2), 0, targets);
  const ValueId picked =
      builder.at(gather_elements(builder, log_likelihoods, 1, builder.unsqueeze(targets, 1)), 1, 0);
  ValueId loss =
      builder.binary(Binary::Kind::Mul, builder.unary(Unary::Kind::Neg, picked), weights);
  if (ignored) {
    loss = builder.select(*ignored, builder.scalar(0, loss), loss);
    weights = builder.select(*ignored, builder.scalar(0, weights), weights);
  }
  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return loss;
  const auto total = [&](ValueId x) {
    return builder.reduce(Reduce::Kind::Sum, x, axes_from(0, builder.rank(x)), false);
  };
  loss = total(loss);
  return reduction == "sum" ? loss : builder.binary(Binary::Kind::Div, loss, total(weights));
}

Results negative_log_likelihood(Builder& builder, const Call& call) {
  return {likelihood_loss(builder, call, call.input(0))};
}

Results softmax_cross_entropy(Builder& builder, const Call& call) {
  const LogSumExp terms(builder, call.input(0), {1});
  const ValueId logs = builder.binary(Binary::Kind::Sub, terms.shifted, terms.log_sum);
  return {likelihood_loss(builder, call, logs), logs};
}

constexpr std::string_view kReduceAttributes = "axes keepdims noop_with_empty_axes";

constexpr Operator kReductionOperators[] = {
    {"MatMul", matmul, 2},
    {"Gemm", gemm, 3, "alpha beta transA transB"},
    {"ReduceMean", reduce<Reduce::Kind::Mean>, 2, kReduceAttributes},
    {"ReduceSum", reduce<Reduce::Kind::Sum>, 2, kReduceAttributes},
    {"ReduceMax", reduce<Reduce::Kind::Max>, 2, kReduceAttributes},
    {"ReduceMin", reduce<Reduce::Kind::Min>, 2, kReduceAttributes},
    {"ReduceL1", reduce_l1, 2, kReduceAttributes},
    {"ReduceL2", reduce_l2, 2, kReduceAttributes},
    {"ReduceSumSquare", reduce_sum_square, 2, kReduceAttributes},
    {"ReduceLogSum", reduce_log_sum, 2, kReduceAttributes},
    {"ReduceLogSumExp", reduce_log_sum_exp, 2, kReduceAttributes},
    {"ReduceProd", reduce<Reduce::Kind::Product>, 2, kReduceAttributes},
    {"ArgMax", arg_max, 1, "axis keepdims select_last_index"},
    {"ArgMin", arg_min, 1, "axis keepdims select_last_index"},
    {"Hardmax", hardmax, 1, "axis"},
    {"CumSum", cumulative_sum, 2, "exclusive reverse"},
    {"NegativeLogLikelihoodLoss", negative_log_likelihood, 3, "ignore_index reduction"},
    {"SoftmaxCrossEntropyLoss", softmax_cross_entropy, 3, "ignore_index reduction"},
    {"Softmax", softmax, 1, "axis"},
    {"LogSoftmax", log_softmax, 1, "axis"},
};

}  // namespace

ValueId product(Builder& builder, ValueId a, ValueId b, bool b_is_transposed,
                std::optional<ValueId> bias) {
  const bool has_weights = builder.is_weights(b) && builder.rank(b) == 2 &&
                           builder.type(b).elements() > 0 &&
                           (builder.dtype(b) == DType::F32 || builder.dtype(b) == DType::F16);
  // FullyConnected takes its weights transposed.
  if (has_weights != b_is_transposed) b = builder.transpose(b, {1, 0});
  if (has_weights && bias && builder.is_weights(*bias) &&
      builder.shape(*bias) == Shape{builder.shape(b)[0]}) {
    return builder.add(FullyConnected{}, {a, b, *bias});
  }
  const ValueId result =
      has_weights ? builder.add(FullyConnected{}, {a, b}) : builder.add(MatMul{}, {a, b});
  return bias ? builder.binary(Binary::Kind::Add, result, *bias) : result;
}

std::span<const Operator> reduction_operators() { return kReductionOperators; }

}  // namespace tg::onnx
