// The layers that combine the elements of windows, rows or axes.
#include <algorithm>

#include "deploy/c/layers/convolution.hpp"
#include "deploy/c/layers/elements.hpp"
#include "deploy/c/layers/layers.hpp"
#include "graph/ops/cumulative_sum.hpp"
#include "graph/ops/l2_normalisation.hpp"
#include "graph/ops/log_softmax.hpp"
#include "graph/ops/normalise.hpp"
#include "graph/ops/pool.hpp"
#include "graph/ops/reduce.hpp"
#include "graph/ops/softmax.hpp"

namespace tg::c {
namespace {

using ops::Reduce;

void write_pool(Layer& layer, const ops::Pool& op) {
  const TensorType& out = layer.out();
  const bool is_real = out.dtype == DType::F32;
  layer.require(is_real || out.dtype == DType::I8 || out.dtype == DType::U8 ||
                out.dtype == DType::I16);
  Fields fields{{"window", window_fields(op.window, layer.in().shape, out.shape, op.kernel_height,
                                         op.kernel_width)},
                {"channels", out.shape[3]},
                {"is_max", op.kind == ops::Pool::Kind::Max}};
  if (is_real) fields.insert(fields.end(), {{"min", op.bounds.min}, {"max", op.bounds.max}});
  if (!is_real) fields.emplace_back("result", result_fields(out, op.bounds));
  layer.unit.use("tg_pool.h");
  const std::string record = layer.record("tg_pool", fields);
  layer.line("tg_pool({}, {}, {}, {});", Literal(out.dtype), record, layer.x(), layer.y());
}

/// The C type in which so many terms are gathered. Integers of 64 bits wrap.
std::string_view total_type(const Reduce& op, const TensorType& type, int64_t count) {
  constexpr int64_t kMostShortSum = 1 << 12;
  if (is_float(type.dtype)) return count <= kMostShortSum ? type_name(type.dtype) : "double";
  if (op.kind == Reduce::Kind::Max || op.kind == Reduce::Kind::Min) return "int64_t";
  const bool is_short = op.kind != Reduce::Kind::Product && byte_width(type.dtype) <= 2 &&
                        count < int64_t{1} << (31 - 8 * byte_width(type.dtype));
  return is_short ? "int32_t" : "uint64_t";
}

std::string reduced(const Layer& layer, const Reduce& op, int64_t count) {
  const TensorType& type = layer.in();
  const bool is_mean = op.kind == Reduce::Kind::Mean;
  if (type.quant && (is_mean || op.kind == Reduce::Kind::Sum)) {
    return finished(rescaled(fmt::format("(int64_t)total - {}", count * zero_point_of(type)),
                             ops::reduce_scale(op, type, layer.out())),
                    layer.out());
  }
  const Element result{layer.out()};
  if (is_float(type.dtype))
    return result.from_number(is_mean && count == 0 ? "total + NAN"
                              : is_mean             ? fmt::format("total / {}", count)
                                                    : "total");
  return result.from_integer(is_mean && count > 0 ? fmt::format("(int64_t)total / {}", count)
                                                  : "total");
}

/// Uses the kernel for sums and means of quantised numbers over neighbouring axes, if this is one.
bool write_quantised_sum(Layer& layer, const Reduce& op, int64_t count) {
  const TensorType& type = layer.in();
  const bool adds = op.kind == Reduce::Kind::Mean || op.kind == Reduce::Kind::Sum;
  if (!adds || !type.quant || op.axes.empty() || count == 0 ||
      total_type(op, type, count) != "int32_t" || byte_width(layer.out().dtype) > 2)
    return false;
  const auto [first, last] = std::ranges::minmax(op.axes);
  const int64_t inner = stride_of(type.shape, last);
  if (type.shape[first] * stride_of(type.shape, first) != count * inner) return false;
  layer.unit.use("tg_pool.h");
  const std::string record =
      layer.record("tg_sum", {{"outer", type.elements() / count / inner},
                              {"count", count},
                              {"inner", inner},
                              {"x_type", type.dtype},
                              {"y_type", layer.out().dtype},
                              {"zero_point", zero_point_of(type)},
                              {"scale", ops::reduce_scale(op, type, layer.out())},
                              {"result", result_fields(layer.out())}});
  layer.line("tg_sum({}, {}, {});", record, layer.x(), layer.y());
  return true;
}

void write_reduce(Layer& layer, const Reduce& op) {
  const TensorType& type = layer.in();
  const bool is_real = is_float(type.dtype);
  Shape kept = type.shape;
  Shape folded(type.rank(), 1);
  for (const int64_t axis : op.axes) std::swap(kept[axis], folded[axis]);
  const int64_t count = element_count(folded);
  if (write_quantised_sum(layer, op, count)) return;
  const Shape strides = strides_of(type.shape);
  const std::string_view total = total_type(op, type, count);
  // These are by Reduce::Kind: the first total, and the next.
  const std::pair<Literal, const char*> formulas[] = {
      {0, "total + term"},
      {0, "total + term"},
      {is_real ? Literal("-INFINITY") : lowest(type.dtype), "total < term ? term : total"},
      {is_real ? Literal("INFINITY") : highest(type.dtype), "term < total ? term : total"},
      {1, "total * term"}};
  const auto& formula = formulas[static_cast<int>(op.kind)];
  layer.loops(kept, {{strides}, {strides_of(kept)}}, [&](const Indices& at) {
    layer.line("{} total = {};", total, formula.first);
    layer.loops(folded, {{strides, at[0]}}, [&](const Indices& inner) {
      layer.line("const {0} term = ({0}){1}[{2}];", total, layer.x(), inner[0]);
      layer.line("total = {};", formula.second);
    });
    layer.line("{}[{}] = {};", layer.y(), at[1], reduced(layer, op, count));
  });
}

/// Visits the start of each line along the middle one of `parts`.
void for_each_line(Layer& layer, const std::array<int64_t, 3>& parts,
                   const std::function<void(const std::string& start)>& body) {
  const auto [outer, extent, inner] = parts;
  layer.loops({outer, inner}, {{{extent * inner, 1}}}, [&](const Indices& at) { body(at[0]); });
}

void write_cumulative_sum(Layer& layer, const ops::CumulativeSum& op) {
  const std::array parts = around_axis(layer.in().shape, op.axis);
  const char* total = is_float(layer.in().dtype) ? "double" : "uint64_t";
  for_each_line(layer, parts, [&](const std::string& start) {
    layer.line("{} total = 0;", total);
    layer.loops({parts[1]}, {{{parts[2]}, start}}, [&](const Indices& at) {
      layer.line("total += ({}){}[{}];", total, layer.x(), at[0]);
      layer.line("{}[{}] = {};", layer.y(), at[0], Element{layer.out()}.from_integer("total"));
    });
  });
}

/// The last two arguments of a kernel that works on rows.
std::string rows_and_depth(const Layer& layer) {
  const int64_t depth = layer.in().shape.back();
  return fmt::format("{}, {}", layer.in().elements() / depth, depth);
}

void write_real_softmax(Layer& layer, float beta, bool takes_logarithm) {
  layer.require(layer.in().dtype != DType::F64 && layer.out().dtype != DType::F64);
  const Operand x = as_floats(layer, layer.input());
  const bool is_quantised = layer.out().quant.has_value();
  layer.line("tg_softmax_float({}, {}, {}, {}, {:d});", x.pointer,
             is_quantised ? x.pointer : layer.y(), rows_and_depth(layer), Literal(beta),
             takes_logarithm);
  if (!is_quantised) return;
  layer.is_inexact = true;
  for_each_element(layer, {x}, layer.output(),
                   [](Elements e) { return e[1].from_real(e[0].stored); });
}

void write_integer_softmax(Layer& layer, const char* kernel, Scale scale, Fields fields) {
  const int64_t depth = layer.in().shape.back();
  fields.insert(fields.end(), {{"rows", layer.in().elements() / depth},
                               {"depth", depth},
                               {"x_type", layer.in().dtype},
                               {"y_type", layer.out().dtype},
                               {"result", result_fields(layer.out())},
                               {"scale", scale}});
  const std::string record = layer.record("tg_softmax", fields);
  layer.line("{}({}, {}, {});", kernel, record, layer.x(), layer.y());
}

Fields exp_fields(Layer& layer, float beta) {
  const ops::ExpTable table = ops::softmax_exp_table(beta, layer.in());
  Shape exps(table.rbegin(), table.rend());
  while (exps.back() == 0) exps.pop_back();
  return {{"exps", layer.array(DType::I32, exps)}, {"reach", exps.size() - 1}};
}

std::string table_of(Layer& layer, const ops::Table16& table) {
  return layer.array(DType::I16, Shape(table.begin(), table.end()));
}

void write_softmax(Layer& layer, const ops::Softmax& op) {
  layer.unit.use("tg_softmax.h");
  if (!ops::is_integer_softmax(op.beta, layer.in(), layer.out()))
    return write_real_softmax(layer, op.beta, false);
  if (layer.in().dtype != DType::I16)
    return write_integer_softmax(layer, "tg_softmax8", {}, exp_fields(layer, op.beta));
  const ops::Softmax16 rules = op.on_int16(layer.in());
  write_integer_softmax(layer, "tg_softmax16", rules.input_scale,
                        {{"exps16", table_of(layer, rules.exps)},
                         {"reciprocals16", table_of(layer, rules.reciprocals)}});
}

void write_log_softmax(Layer& layer) {
  layer.unit.use("tg_softmax.h");
  if (!layer.in().quant) return write_real_softmax(layer, 1, true);
  write_integer_softmax(layer, "tg_log_softmax8",
                        to_scale(std::ldexp(double{layer.in().quant->scale()}, 26)),
                        exp_fields(layer, 1));
}

void write_l2_normalisation(Layer& layer) {
  const TensorType& type = layer.in();
  layer.unit.use("tg_normalise.h");
  if (type.quant) {
    return layer.line("tg_l2_normalise8({}, {}, (struct tg_result){}, {}, {}, {});",
                      Literal(type.dtype), zero_point_of(type), Literal(result_fields(layer.out())),
                      layer.x(), layer.y(), rows_and_depth(layer));
  }
  layer.require(type.dtype == DType::F32 && layer.out().dtype == DType::F32);
  layer.line("tg_l2_normalise_float({}, {}, {});", layer.x(), layer.y(), rows_and_depth(layer));
}

void write_normalise(Layer& layer, const ops::Normalise& op) {
  // The deployment has spelled out those on floats.
  layer.require(layer.in().quant.has_value());
  const ops::IntegerNormalisation plan(op, layer.in(), layer.out());
  const auto staged = [](const ops::IntegerNormalisation::Stages& stages) {
    return Fields{{"terms", stages[0].terms},
                  {"term_shift", stages[0].shift},
                  {"group_shift", stages[1].shift}};
  };
  const std::array parts = op.parts(layer.in().shape);
  layer.unit.use("tg_normalise.h");
  const std::string record =
      layer.record("tg_normalise", {{"count", parts[1]},
                                    {"step", parts[2]},
                                    {"x_type", layer.in().dtype},
                                    {"y_type", layer.out().dtype},
                                    {"zero_point", zero_point_of(layer.in())},
                                    {"result", result_fields(layer.out())},
                                    {"centres", op.centres},
                                    {"lift", plan.lift},
                                    {"deviation_shift", plan.deviation_shift},
                                    {"epsilon", plan.epsilon},
                                    {"output_shift", plan.output_shift},
                                    {"sum", staged(plan.sum)},
                                    {"sum_of_squares", staged(plan.sum_of_squares)},
                                    {"mean_scale", plan.mean_scale},
                                    {"inverse_roots", table_of(layer, plan.inverse_roots)}});
  for_each_line(layer, parts, [&](const std::string& start) {
    layer.line("tg_normalise({0}, &{1}[{3}], &{2}[{3}]);", record, layer.x(), layer.y(), start);
  });
}

}  // namespace

bool write_reduction(Layer& layer) {
  const Node& node = layer.node;
  if (const auto* pool = node.as<ops::Pool>()) {
    write_pool(layer, *pool);
  } else if (const auto* reduce = node.as<Reduce>()) {
    write_reduce(layer, *reduce);
  } else if (const auto* sum = node.as<ops::CumulativeSum>()) {
    write_cumulative_sum(layer, *sum);
  } else if (const auto* softmax = node.as<ops::Softmax>()) {
    write_softmax(layer, *softmax);
  } else if (node.as<ops::LogSoftmax>()) {
    write_log_softmax(layer);
  } else if (node.as<ops::L2Normalisation>()) {
    write_l2_normalisation(layer);
  } else if (const auto* normalise = node.as<ops::Normalise>()) {
    write_normalise(layer, *normalise);
  } else {
    return false;
  }
  return true;
}

}  // namespace tg::c
