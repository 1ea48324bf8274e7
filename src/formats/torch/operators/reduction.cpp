#include <cmath>

#include "base/error.hpp"
#include "formats/torch/call.hpp"
#include "graph/ops/rules.hpp"

namespace tg::torch {
namespace {

using Fold = ops::Reduce::Kind;

/// The axes that the call names, or else all.
Shape folded_axes(const Call& call) {
  const int rank = call.builder.rank(call.x());
  const Shape axes = call.integers("dim");
  return axes.empty() || rank == 0 ? onnx::axes_from(0, rank) : onnx::normal_axes(axes, rank);
}

ValueId folded(const Call& call, Fold kind, ValueId x) {
  return call.builder.reduce(kind, x, folded_axes(call), call.flag("keepdim"));
}

template <Fold kKind>
Results fold(const Call& call) {
  return {folded(call, kKind, call.promoted_x())};
}

template <Fold kKind>
Results position_of(const Call& call) {
  Builder& builder = call.builder;
  const char* name = kKind == Fold::Max ? "ArgMax" : "ArgMin";
  const int64_t keeps = call.flag("keepdim");
  if (call.has("dim") && builder.rank(call.x()) > 0)
    return call.onnx(name, {call.x()}, {{"axis", call.axis("dim")}, {"keepdims", keeps}});
  const ValueId flat = builder.reshape(call.x(), {builder.type(call.x()).elements()});
  return {builder.reshape(call.onnx_value(name, {flat}), Shape(keeps * builder.rank(call.x()), 1))};
}

/// It is of two tensors, of all elements, or along an axis with the positions.
template <Fold kKind>
Results extreme(const Call& call) {
  if (call.has("other")) {
    const ValueId x = call.promoted_x();
    return call.onnx(kKind == Fold::Max ? "Max" : "Min", {x, call.operand("other")});
  }
  Results results = fold<kKind>(call);
  if (call.has("dim")) results.push_back(position_of<kKind>(call)[0]);
  return results;
}

Results variance(const Call& call) {
  Builder& builder = call.builder;
  const ValueId x = call.x();
  const Shape axes = folded_axes(call);
  double count = 1;
  for (const int64_t axis : axes) count *= static_cast<double>(builder.shape(x)[axis]);
  const double correction = call.real("correction", call.flag("unbiased", true));
  const ValueId mean = builder.reduce(Fold::Mean, x, axes, true);
  const ValueId centred = builder.binary(ops::Binary::Kind::Sub, x, mean);
  const ValueId squares = builder.binary(ops::Binary::Kind::Mul, centred, centred);
  ValueId spread =
      builder.times(folded(call, Fold::Mean, squares), count / std::max(count - correction, 0.0));
  if (call.type.starts_with("aten.std")) spread = builder.unary(ops::Unary::Kind::Sqrt, spread);
  return {spread, builder.reshape(mean, builder.shape(spread))};
}

Results norm(const Call& call) {
  using enum ops::Binary::Kind;
  Builder& builder = call.builder;
  const ValueId x = call.promoted_x();
  const double order = call.real("ord", call.real("p", 2));
  if (order == 2)
    return {
        builder.unary(ops::Unary::Kind::Sqrt, folded(call, Fold::Sum, builder.binary(Mul, x, x)))};
  if (order == 0) unsupported("it counts the elements that are not zero");
  const ValueId sizes = builder.unary(ops::Unary::Kind::Abs, x);
  if (std::isinf(order)) return {folded(call, order > 0 ? Fold::Max : Fold::Min, sizes)};
  if (order == 1) return {folded(call, Fold::Sum, sizes)};
  const ValueId sum = folded(call, Fold::Sum, builder.binary(Pow, sizes, builder.scalar(order, x)));
  return {builder.binary(Pow, sum, builder.scalar(1 / order, x))};
}

Results log_sum_exp(const Call& call) {
  return call.onnx("ReduceLogSumExp", {call.promoted_x(), call.builder.integers(folded_axes(call))},
                   {{"keepdims", int64_t{call.flag("keepdim")}}});
}

Results softmax(const Call& call) {
  call.ignore({"half_to_float"});
  const bool takes_logarithm = call.type.find("log") != std::string::npos;
  return call.onnx(takes_logarithm ? "LogSoftmax" : "Softmax", {call.promoted_x()},
                   {{"axis", call.axis("dim")}});
}

Results top_k(const Call& call) {
  call.ignore({"sorted", "stable"});
  const int64_t axis = onnx::normal_axis(call.integer("dim", -1), call.builder.rank(call.x()));
  const bool sorts = !call.has("k");
  const int64_t count = sorts ? call.builder.shape(call.x())[axis] : call.integer("k");
  const int64_t largest = sorts ? call.flag("descending") : call.flag("largest", true);
  const Results both = call.onnx("TopK", {call.x(), call.builder.integers({count})},
                                 {{"axis", axis}, {"largest", largest}}, 2);
  return call.type == "aten.argsort" ? Results{both[1]} : both;
}

Results diff(const Call& call) {
  Builder& builder = call.builder;
  const int64_t axis = call.axis("dim", -1);
  Results parts{call.promoted_x()};
  if (call.has("prepend")) parts.insert(parts.begin(), call.operand("prepend"));
  if (call.has("append")) parts.push_back(call.operand("append"));
  ValueId x = builder.concat(parts, axis);
  ops::expect_axis(axis, builder.type(x));
  for (int64_t round = call.integer("n", 1); round > 0 && builder.shape(x)[axis] > 0; --round) {
    const int64_t count = builder.shape(x)[axis] - 1;
    const ValueId later = builder.slice(x, axis, 1, count);
    x = builder.binary(ops::Binary::Kind::Sub, later, builder.slice(x, axis, 0, count));
  }
  return {x};
}

constexpr Operator kAtenReductions[] = {
    {"mean", fold<Fold::Mean>},
    {"sum", fold<Fold::Sum>},
    {"prod", fold<Fold::Product>},
    {"amax any", fold<Fold::Max>},
    {"amin all", fold<Fold::Min>},
    {"max", extreme<Fold::Max>},
    {"min", extreme<Fold::Min>},
    {"argmax", position_of<Fold::Max>},
    {"argmin", position_of<Fold::Min>},
    {"var std var_mean std_mean", variance},
    {"linalg_vector_norm norm", norm},
    {"logsumexp", log_sum_exp},
    {"softmax _softmax _safe_softmax log_softmax _log_softmax", softmax},
    {"cumsum",
     [](const Call& c) {
       return c.onnx("CumSum", {c.promoted_x(), c.builder.integer(c.axis("dim"))});
     }},
    {"topk sort argsort", top_k},
    {"diff", diff},
};

}  // namespace

std::span<const Operator> reduction_operators() { return kAtenReductions; }

}  // namespace tg::torch
