#include <algorithm>

#include "base/sigmoid16.hpp"
#include "deploy/c/layers/elements.hpp"
#include "deploy/c/layers/layers.hpp"
#include "graph/ops/bfloat16.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/compare.hpp"
#include "graph/ops/rescale.hpp"
#include "graph/ops/rules.hpp"
#include "graph/ops/select.hpp"
#include "graph/ops/table.hpp"
#include "graph/ops/unary.hpp"

namespace tg::c {
namespace {

using ops::Binary;
using ops::Unary;

// In these formulas, a and b are the operands, and {f} ends the name of a function on floats.

/// Each function that is not listed has the C library's name.
const std::map<Unary::Kind, const char*> kRealFunctions = {
    {Unary::Kind::Abs, "fabs{f}(a)"},
    {Unary::Kind::Neg, "-a"},
    {Unary::Kind::Sigmoid, "1 / (1 + exp{f}(-a))"},
    {Unary::Kind::Silu, "a / (1 + exp{f}(-a))"},
    {Unary::Kind::HardSwish, "a * tg_limit_{real}(a + 3, 0, 6) / 6"},
    {Unary::Kind::HardSigmoid, "tg_limit_{real}({alpha} * a + {beta}, 0, 1)"},
    {Unary::Kind::LeakyRelu, "a > 0 ? a : a * {alpha}"},
    {Unary::Kind::Elu, "a < 0 ? {alpha} * expm1{f}(a) : a"},
    {Unary::Kind::Rsqrt, "1 / sqrt{f}(a)"},
    {Unary::Kind::Gelu, "a / 2 * erfc{f}(a * -0.70710678118654752{f})"},
    {Unary::Kind::GeluTanh,
     "a / 2 * (1 + tanh{f}(0.79788456080286536{f} * (a + 0.044715{f} * a * a * a)))"},
    {Unary::Kind::Round, "nearbyint{f}(a)"},
    {Unary::Kind::Sign, "a > 0 ? 1 : a < 0 ? -1 : a"}};

/// By Binary::Kind, on floats and on integers. x and y are the integers as uint64, which wraps.
constexpr std::pair<const char*, const char*> kBinaryFormulas[] = {
    {"a + b", "x + y"},
    {"a - b", "x - y"},
    {"a * b", "x * y"},
    {"a / b", "tg_divide(a, b)"},
    {"a < b || isnan(a) ? a : b", "a < b ? a : b"},
    {"a > b || isnan(a) ? a : b", "a > b ? a : b"},
    {"pow{f}(a, b)", "tg_power(a, b)"},
    {"(a - b) * (a - b)", "(x - y) * (x - y)"},
    {"a >= 0 ? a : a * b", "a >= 0 ? x : x * y"},
    {"tg_real_modulo(a, b)", "tg_modulo(a, b)"},
    {"fmod{f}(a, b)", "tg_remainder(a, b)"},
    {nullptr, "x & y"},
    {nullptr, "x | y"},
    {nullptr, "x ^ y"},
    {nullptr, "y < 64 ? x << y : 0"},
    {nullptr, "y < 64 ? x >> y : 0"}};

std::string_view real_type(const TensorType& type) {
  return type.dtype == DType::F64 ? "double" : "float";
}

std::string real_formula(const std::string& formula, std::string_view real, float alpha = 0,
                         float beta = 0) {
  return fmt::format(fmt::runtime(formula), fmt::arg("f", real == "float" ? "f" : ""),
                     fmt::arg("real", real), fmt::arg("alpha", Literal(alpha).text),
                     fmt::arg("beta", Literal(beta).text));
}

std::string bounded(const std::string& value, std::string_view real, const ops::Bounds& bounds) {
  if (bounds.is_open()) return value;
  return fmt::format("tg_limit_{}({}, {}, {})", real, value, Literal(bounds.min),
                     Literal(bounds.max));
}

void map(Layer& layer, const std::function<std::string(Elements)>& value) {
  std::vector<Operand> inputs;
  for (size_t i = 0; i < layer.node.inputs.size(); ++i) inputs.push_back(layer.input(i));
  for_each_element(layer, inputs, layer.output(), value);
}

/// Uses a table if the layer is a function of one quantised byte. Any other operand must then be a
/// single constant.
bool write_as_table(Layer& layer) {
  std::vector<Tensor> operands;
  std::vector<size_t> varying;
  for (size_t i = 0; i < layer.node.inputs.size(); ++i) {
    operands.push_back(layer.known(i));
    if (layer.node.inputs.size() > 1 && operands[i].storage && layer.in(i).elements() == 1)
      continue;
    operands[i].storage.reset();
    varying.push_back(i);
  }
  if (varying.size() != 1 || !ops::is_quantised(layer.out())) return false;
  const TensorType& type = layer.in(varying[0]);
  if (!ops::is_quantised(type) || byte_width(type.dtype) != 1) return false;
  look_up_bytes(layer, *layer.node.op, operands, layer.input(varying[0]), layer.output());
  return true;
}

std::string int16_function(Layer& layer, const Unary& op, const std::string& x) {
  const TensorType& in = layer.in();
  const TensorType& out = layer.out();
  if (op.kind == Unary::Kind::Abs)
    return rescaled(fmt::format("{0} < 0 ? -{0} : {0}", x), ops::clamp_scale(in, out));
  if (op.kind == Unary::Kind::LeakyRelu) {
    const auto [positive, negative] = ops::leaky_relu_scales(op.alpha, in, out);
    return fmt::format("{} >= 0 ? {} : {}", x, rescaled(x, positive),
                       rescaled(op.alpha < 0 ? '-' + x : x, negative));
  }
  if (const std::optional<Scale> scale = ops::sigmoid16_input_scale(op, in, out)) {
    layer.unit.use("tg_q15.h");
    const std::span entries = sigmoid16_entries();
    return fmt::format("tg_{}16({}, (int32_t)tg_limit({}, INT32_MIN, INT32_MAX))",
                       ops::kUnaryKinds[static_cast<int>(op.kind)],
                       layer.array(DType::U16, Shape(entries.begin(), entries.end())),
                       rescaled(x, *scale, Rounding::HalfUp));
  }
  const ops::Table16 table = ops::unary_table16(op, in, out);
  return fmt::format("tg_look_up({}, {})",
                     layer.array(DType::I16, Shape(table.begin(), table.end())), x);
}

void write_unary(Layer& layer, const Unary& op) {
  const TensorType& type = layer.in();
  map(layer, [&](Elements e) {
    if (type.quant) return finished(int16_function(layer, op, e[0].stored), layer.out());
    if (!is_float(type.dtype)) {
      const std::string negated = "0 - (uint64_t)" + e[0].stored;
      if (op.kind == Unary::Kind::Neg) return e[1].from_integer(negated);
      if (!is_signed(type.dtype)) return e[1].from_integer(e[0].stored);
      return e[1].from_integer(fmt::format("{0} < 0 ? {1} : (uint64_t){0}", e[0].stored, negated));
    }
    layer.line("const {} a = {};", real_type(type), e[0].number());
    const auto listed = kRealFunctions.find(op.kind);
    const std::string formula =
        listed != kRealFunctions.end()
            ? listed->second
            : std::string(ops::kUnaryKinds[static_cast<int>(op.kind)]) + "{f}(a)";
    return e[1].from_number(real_formula(formula, real_type(type), op.alpha, op.beta));
  });
}

Fields arithmetic_fields(const Layer& layer, const Binary& op) {
  using enum Binary::Kind;
  const TensorType& a = layer.in(0);
  const TensorType& b = layer.in(1);
  const TensorType& y = layer.out();
  if (op.kind == Mul) return {{"operation", "TG_MUL"}, {"scale", op.product_scale(a, b, y)}};
  if (op.kind == Div) return {{"operation", "TG_DIV"}, {"scale", ops::div_scale(a, b, y)}};
  if (op.kind == Prelu) {
    const auto [positive, negative] = ops::prelu_scales(a, b, y);
    return {{"operation", "TG_PRELU"}, {"a_scale", positive}, {"scale", negative}};
  }
  const bool squares = op.kind == SquaredDifference;
  const ops::AddScales scales =
      (squares ? ops::squared_difference_scales : ops::add_scales)(a, b, y);
  return {{"operation", squares          ? "TG_SQUARED_DIFFERENCE"
                        : op.kind == Add ? "TG_ADD"
                                         : "TG_SUB"},
          {"left_shift", scales.left_shift},
          {"a_scale", scales.a},
          {"b_scale", scales.b},
          {"scale", scales.output}};
}

void write_quantised_arithmetic(Layer& layer, const Binary& op) {
  layer.unit.use("tg_arithmetic.h");
  const TensorType& a = layer.in(0);
  const TensorType& b = layer.in(1);
  const Shape& shape = layer.out().shape;
  Fields fields = arithmetic_fields(layer, op);
  fields.insert(fields.end(), {{"a_type", a.dtype},
                               {"b_type", b.dtype},
                               {"y_type", layer.out().dtype},
                               {"a_zero_point", zero_point_of(a)},
                               {"b_zero_point", zero_point_of(b)},
                               {"result", result_fields(layer.out(), op.bounds)}});
  const std::string record = layer.record("tg_arithmetic", fields);
  layer.rows(
      shape,
      {Walk::broadcasting(a.shape, shape), Walk::broadcasting(b.shape, shape), {strides_of(shape)}},
      [&](const Indices& at, int64_t count, const Shape& steps) {
        layer.line("tg_combine_row({}, &{}[{}], {}, &{}[{}], {}, &{}[{}], {});", record, layer.x(0),
                   at[0], steps[0], layer.x(1), at[1], steps[1], layer.y(), at[2], count);
      });
}

void write_binary(Layer& layer, const Binary& op) {
  using enum Binary::Kind;
  const TensorType& type = layer.out();
  if (type.quant && op.kind != Min && op.kind != Max && op.kind != Pow)
    return write_quantised_arithmetic(layer, op);
  layer.unit.use("tg_functions.h");
  map(layer, [&](Elements e) {
    const auto [on_reals, on_integers] = kBinaryFormulas[static_cast<int>(op.kind)];
    if (type.quant && op.kind == Pow) {
      layer.is_inexact = true;
      return e[2].from_real(
          bounded(fmt::format("powf({}, {})", e[0].real(), e[1].real()), "float", op.bounds));
    }
    if (is_float(type.dtype)) {
      const std::string_view real = real_type(type);
      layer.line("const {0} a = ({0}){1}, b = ({0}){2};", real, e[0].number(), e[1].number());
      return e[2].from_number(bounded(real_formula(on_reals, real), real, op.bounds));
    }
    layer.line("const uint64_t x = (uint64_t){}, y = (uint64_t){};", e[0].stored, e[1].stored);
    layer.line("const int64_t a = (int64_t)x, b = (int64_t)y;");
    layer.line("(void)a, (void)b;");
    if (op.kind == Div || op.kind == Mod || op.kind == Remainder)
      layer.fail_if("b == 0", "DIVISION_BY_ZERO");
    if (op.bounds.is_open()) return e[2].from_integer(fmt::format("(int64_t)({})", on_integers));
    const ops::IntRange range = op.bounds.stored(type);
    return e[2].from_integer(fmt::format("tg_limit((int64_t)({}), {}, {})", on_integers,
                                         Literal(range.min), Literal(range.max)));
  });
}

void requantise(Layer& layer, Scale scale, Rounding rounding, const ops::Bounds& bounds = {}) {
  layer.unit.use("tg_arithmetic.h");
  const std::string record =
      layer.record("tg_requantisation", {{"x_type", layer.in().dtype},
                                         {"y_type", layer.out().dtype},
                                         {"zero_point", zero_point_of(layer.in())},
                                         {"scale", scale},
                                         {"rounding", rounding},
                                         {"result", result_fields(layer.out(), bounds)}});
  layer.line("tg_requantise({}, {}, {}, {});", record, layer.x(), layer.y(),
             layer.out().elements());
}

void write_clamp(Layer& layer, const ops::Clamp& op) {
  const TensorType& type = layer.in();
  if (ops::is_quantised(type) && ops::is_quantised(layer.out()))
    return requantise(layer, ops::clamp_scale(type, layer.out()), Rounding::Double, op.bounds);
  map(layer, [&](Elements e) {
    if (is_float(type.dtype))
      return e[1].from_number(bounded(e[0].number(), real_type(type), op.bounds));
    return finished(
        type.quant ? rescaled(e[0].centred(), ops::clamp_scale(type, layer.out())) : e[0].centred(),
        layer.out(), op.bounds);
  });
}

void write_convert(Layer& layer, const ops::Convert& op) {
  const TensorType& from = layer.in();
  const TensorType& to = layer.out();
  if (ops::is_quantised(to) && from.dtype == DType::F32) {
    layer.unit.use("tg_convert.h");
    return layer.line("tg_quantise_all({}, {}, {}, (struct tg_result){}, {}, {}, {});", layer.x(),
                      Literal(to.quant->scale()), tie_rule(op.ties), Literal(result_fields(to)),
                      Literal(to.dtype), layer.y(), to.elements());
  }
  if (ops::is_quantised(to) && ops::is_quantised(from))
    return requantise(layer, ops::requantise_scale(from, to), op.rounding());
  map(layer, [&](Elements e) {
    if (from.quant && to.quant && !from.quant->is_per_axis() && !to.quant->is_per_axis())
      return finished(rescaled(e[0].centred(), ops::requantise_scale(from, to), op.rounding()), to);
    return from.quant || to.quant ? e[1].from_real(e[0].real(), op.ties)
                                  : e[1].from_number(e[0].number());
  });
}

void write_rescale(Layer& layer, const ops::Rescale& op) {
  if (!op.is_per_channel() && ops::is_quantised(layer.in()) && ops::is_quantised(layer.out()))
    return requantise(layer, op.of(0).scale, op.rounding);
  const auto listed = [&](DType dtype, const Shape& numbers) {
    return Operand{layer.array(dtype, numbers),
                   {dtype, op.is_per_channel() ? Shape{std::ssize(numbers)} : Shape()}};
  };
  const std::vector inputs{layer.input(), listed(DType::U32, op.multipliers),
                           listed(DType::U8, op.shifts)};
  for_each_element(layer, inputs, layer.output(), [&](Elements e) {
    return finished(fmt::format("tg_rescale({}, (struct tg_scale){{{}, {}}}, {})", e[0].centred(),
                                e[1].stored, e[2].stored, Literal(op.rounding)),
                    layer.out());
  });
}

void write_rescaled_binary(Layer& layer, const ops::RescaledBinary& op) {
  const auto scaled = [](const std::string& x, const ops::Rescaling& by) {
    return by.is_power_of_two(0) ? '(' + x + ')' : rescaled(x, by.scale, by.rounding);
  };
  map(layer, [&](Elements e) {
    if (op.kind == ops::RescaledBinary::Kind::ShiftRight) {
      return e[2].from_integer(fmt::format("tg_round_shift({}, {} & 63, {})", e[0].stored,
                                           e[1].stored, Literal(op.result.rounding)));
    }
    const std::string wide =
        fmt::format("{} {} {}", scaled(e[0].centred(), op.left), "+-*"[static_cast<int>(op.kind)],
                    scaled(e[1].centred(), op.right));
    return finished(scaled(wide, op.result), layer.out(), op.bounds);
  });
}

/// For int16, since a table of bytes is one like any other.
void write_table(Layer& layer, const ops::Table& op) {
  const std::string entries = layer.array(DType::I16, op.entries);
  map(layer, [&](Elements e) {
    layer.line("const int16_t* entry = {} + ({} >> 7) + 256;", entries, e[0].stored);
    layer.line("const int32_t slope = (int16_t)(entry[1] - entry[0]);");
    if (e[1].type.dtype == DType::I32)
      return fmt::format("entry[0] * 128 + slope * ({} & 127)", e[0].stored);
    return fmt::format(
        "(int16_t)tg_limit32(tg_interpolate({}, entry[0], slope), INT16_MIN, INT16_MAX)",
        e[0].stored);
  });
}

std::string cast(Elements e) {
  if (is_float(e[0].type.dtype)) return e[1].from_number(e[0].number());
  if (!is_float(e[1].type.dtype)) return e[1].from_integer(e[0].stored);
  return e[1].from_number(byte_width(e[0].type.dtype) == 8 ? "(double)" + e[0].stored
                                                           : e[0].stored);
}

void write_compare(Layer& layer, const ops::Compare& op) {
  static constexpr const char* kSigns[] = {"==", "!=", "<", "<=", ">", ">="};
  const bool has_integers =
      ops::is_plain_integer(layer.in(0)) && ops::is_plain_integer(layer.in(1));
  const auto is_single = [](const TensorType& type) {
    return type.quant || type.dtype == DType::F32;
  };
  const auto ordered = [&](const Element& e) {
    if (!has_integers) return e.type.quant ? e.real() : e.number();
    return e.type.dtype == DType::U64 ? fmt::format("(int64_t){} ^ INT64_MIN", e.stored) : e.stored;
  };
  map(layer, [&](Elements e) {
    layer.line("const {} a = {}, b = {};",
               has_integers                                       ? "int64_t"
               : is_single(layer.in(0)) && is_single(layer.in(1)) ? "float"
                                                                  : "double",
               ordered(e[0]), ordered(e[1]));
    return fmt::format("a {} b", kSigns[static_cast<int>(op.kind)]);
  });
}

}  // namespace

bool write_elementwise(Layer& layer) {
  const Node& node = layer.node;
  if (node.traits().is_elementwise && write_as_table(layer)) return true;
  if (const auto* unary = node.as<Unary>()) {
    write_unary(layer, *unary);
  } else if (const auto* binary = node.as<Binary>()) {
    write_binary(layer, *binary);
  } else if (const auto* clamp = node.as<ops::Clamp>()) {
    write_clamp(layer, *clamp);
  } else if (const auto* convert = node.as<ops::Convert>()) {
    write_convert(layer, *convert);
  } else if (const auto* compare = node.as<ops::Compare>()) {
    write_compare(layer, *compare);
  } else if (const auto* rescale = node.as<ops::Rescale>()) {
    write_rescale(layer, *rescale);
  } else if (const auto* scaled = node.as<ops::RescaledBinary>()) {
    write_rescaled_binary(layer, *scaled);
  } else if (const auto* table = node.as<ops::Table>()) {
    write_table(layer, *table);
  } else if (node.as<ops::Cast>()) {
    map(layer, cast);
  } else if (node.as<ops::Select>()) {
    map(layer, [](Elements e) {
      return fmt::format("{} ? {} : {}", e[0].stored, e[1].stored, e[2].stored);
    });
  } else if (node.as<ops::Bfloat16>()) {
    map(layer, [](Elements e) {
      return fmt::format("tg_from_bfloat16(tg_to_bfloat16({}))", e[0].stored);
    });
  } else {
    return false;
  }
  return true;
}

}  // namespace tg::c
