#include "cpu/line_functions.hpp"

#include <map>
#include <numeric>

#include "graph/ops/binary.hpp"
#include "graph/ops/clamp.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/rescale.hpp"
#include "graph/ops/unary.hpp"
#include "kernels/requantiser.hpp"

namespace tg::cpu {
namespace {

using kernels::ByteArithmetic;
using kernels::FloatFunction;
using kernels::Lines;
using Binary = ops::Binary::Kind;
using Unary = ops::Unary::Kind;

constexpr int64_t kByteValues = 256;
constexpr double kQuick = 0.12;
constexpr double kSlow = 0.3;

std::optional<kernels::FloatFormula> float_formula(const Work& work) {
  static const std::map<Unary, FloatFunction> kUnary = {
      {Unary::Abs, FloatFunction::Abs},
      {Unary::Neg, FloatFunction::Neg},
      {Unary::Sqrt, FloatFunction::Sqrt},
      {Unary::Rsqrt, FloatFunction::Rsqrt},
      {Unary::LeakyRelu, FloatFunction::LeakyRelu},
      {Unary::HardSigmoid, FloatFunction::HardSigmoid},
      {Unary::HardSwish, FloatFunction::HardSwish},
      {Unary::Exp, FloatFunction::Exp},
      {Unary::Sigmoid, FloatFunction::Sigmoid},
      {Unary::Tanh, FloatFunction::Tanh},
      {Unary::Erf, FloatFunction::Erf},
      {Unary::Gelu, FloatFunction::Gelu},
      {Unary::GeluTanh, FloatFunction::GeluTanh},
      {Unary::Silu, FloatFunction::Silu}};
  static const std::map<Binary, FloatFunction> kBinary = {
      {Binary::Add, FloatFunction::Add},
      {Binary::Sub, FloatFunction::Sub},
      {Binary::Mul, FloatFunction::Mul},
      {Binary::Div, FloatFunction::Div},
      {Binary::Min, FloatFunction::Min},
      {Binary::Max, FloatFunction::Max},
      {Binary::SquaredDifference, FloatFunction::SquaredDifference},
      {Binary::Prelu, FloatFunction::Prelu}};
  if (const auto* clamp = work.as<ops::Clamp>())
    return {{.min = clamp->bounds.min, .max = clamp->bounds.max}};
  if (const auto* unary = work.as<ops::Unary>(); unary && kUnary.contains(unary->kind))
    return {{kUnary.at(unary->kind), unary->alpha, unary->beta}};
  if (const auto* binary = work.as<ops::Binary>(); binary && kBinary.contains(binary->kind))
    return {{kBinary.at(binary->kind), 0, 0, binary->bounds.min, binary->bounds.max}};
  return std::nullopt;
}

bool is_square(const Graph& graph, const Work& work) {
  const auto* binary = work.as<ops::Binary>();
  if (!binary || binary->kind != Binary::Pow) return false;
  const Value& exponent = graph.values[work.inputs[1]];
  return exponent.is_constant() && exponent.type.elements() == 1 &&
         exponent.constant().doubles()[0] == 2;
}

std::optional<LineFunction> float_function(const Context& context, const Work& work) {
  const auto kernel = context.table.floats.elementwise;
  if (is_square(context.graph, work)) {
    const ops::Bounds bounds = work.as<ops::Binary>()->bounds;
    const auto square = [=](Lines lines) {
      lines.b = lines.a;
      kernel({FloatFunction::Mul, 0, 0, bounds.min, bounds.max}, lines);
    };
    return {{square, kQuick}};
  }
  const std::optional<kernels::FloatFormula> formula = float_formula(work);
  if (!formula) return std::nullopt;
  const bool is_slow =
      formula->function >= FloatFunction::Exp && formula->function <= FloatFunction::Silu;
  return {
      {[kernel, f = *formula](const Lines& lines) { kernel(f, lines); }, is_slow ? kSlow : kQuick}};
}

template <class From, class To, class Formula>
LineFunction element_by_element(Formula formula) {
  const auto run = [formula](const Lines& lines) {
    for (int64_t row = 0; row < lines.rows; ++row) {
      const uint8_t* from = lines.a.data + row * lines.a.row_step;
      uint8_t* to = lines.output + row * lines.output_row_step;
      for (int64_t i = 0; i < lines.count; ++i)
        store<To>(to + i * sizeof(To),
                  static_cast<To>(formula(load<From>(from + i * sizeof(From)))));
    }
  };
  return {run, 10 * kSlow};
}

/// Converts between floats and int16, as at the ends of a 16-bit model.
std::optional<LineFunction> wide_conversion(const TensorType& in, const TensorType& out,
                                            ops::Convert::Ties ties) {
  const bool widens = out.dtype == DType::F32;
  const TensorType& stored = widens ? in : out;
  if ((!widens && in.dtype != DType::F32) || stored.dtype != DType::I16 || !stored.quant ||
      stored.quant->is_per_axis())
    return std::nullopt;
  const float scale = stored.quant->scale();
  const int32_t zero = stored.quant->zero_point();
  if (widens)
    return element_by_element<int16_t, float>(
        [=](int16_t number) { return double{scale} * (number - zero); });
  const auto range = ops::Bounds{}.stored(out);
  return element_by_element<float, int16_t>(
      [=](float real) { return range.clamp(ops::steps_in(real, scale, ties) + zero); });
}

std::optional<LineFunction> conversion(const Context& context, const Work& work) {
  const kernels::FloatKernels& floats = context.table.floats;
  const TensorType& in = context.in(work);
  const TensorType& out = context.out(work);
  if (in.dtype == DType::F16 && out.dtype == DType::F32) return {{floats.from_halves, kQuick}};
  if (in.dtype == DType::F32 && out.dtype == DType::F16) return {{floats.to_halves, kQuick}};
  const auto* convert = work.as<ops::Convert>();
  if (convert && convert->by_reciprocal) return std::nullopt;
  const auto coding = [&](auto kernel, const TensorType& bytes, const Quantisation& quant) {
    const kernels::ByteEncoding encoding{quant.scale(), quant.zero_point(), is_signed(bytes.dtype),
                                         convert && convert->ties == ops::Convert::Ties::ToEven};
    return LineFunction{[=](const Lines& lines) { kernel(encoding, lines); }, kQuick};
  };
  if (!convert) {
    if (out.dtype != DType::F32 || !is_byte(in)) return std::nullopt;
    return coding(floats.dequantise, in, Quantisation::per_tensor(1, 0));
  }
  if (is_scaled_byte(in) && out.dtype == DType::F32)
    return coding(floats.dequantise, in, *in.quant);
  if (is_scaled_byte(out) && in.dtype == DType::F32)
    return coding(floats.quantise, out, *out.quant);
  return wide_conversion(in, out, convert->ties);
}

/// The integer formula of a sum, a difference or a product. Its operands are first shifted left.
struct ByteFormula {
  ops::Rescaling a, b, result;
  int left_shift = 0;
};

ByteFormula formula_of(const Work& work, const std::vector<TensorType>& in, const TensorType& out) {
  if (const auto* op = work.as<ops::RescaledBinary>()) return {op->left, op->right, op->result};
  const ops::Binary& op = *work.as<ops::Binary>();
  if (op.kind == Binary::Mul)
    return {.result = {op.product_scale(in[0], in[1], out), Rounding::Double}};
  const ops::AddScales scales = ops::add_scales(in[0], in[1], out);
  return {{scales.a, Rounding::Double},
          {scales.b, Rounding::Double},
          {scales.output, Rounding::Double},
          scales.left_shift};
}

/// Sets the requantisers of `f`, whose other fields are set.
bool fit_arithmetic(const ByteFormula& formula, ByteArithmetic& f) {
  const auto fit = [&](int index, const kernels::Rescaling& rescaling) {
    bool fits = true;
    for (int lane = 0; lane < kernels::Requantiser::kChannels; ++lane)
      fits = fits && kernels::fit(rescaling, lane, f.requantisers[index], f.parts[index]);
    return fits;
  };
  const auto fit_result = [&](int64_t largest) {
    f.raise = static_cast<int32_t>(largest);
    return fit(2, {-largest, 2 * largest, formula.result.scale, formula.result.rounding,
                   f.zero_points[2], 0, f.min});
  };
  if (f.kind == ByteArithmetic::Kind::Mul) return fit_result(int64_t{UINT8_MAX} * UINT8_MAX);
  const auto fit_operand = [&](int index, const ops::Rescaling& by) {
    return fit(index,
               {-f.zero_points[index], UINT8_MAX, by.scale, by.rounding, 0, formula.left_shift});
  };
  const int64_t most = kByteValues << formula.left_shift;
  return fit_operand(0, formula.a) && fit_operand(1, formula.b) &&
         fit_result(formula.a(most) + formula.b(most) + 2);
}

std::optional<LineFunction> byte_arithmetic(const Context& context, const Work& work) {
  const auto* rescaled = work.as<ops::RescaledBinary>();
  const auto* binary = work.as<ops::Binary>();
  if (!rescaled && (!binary || binary->kind > Binary::Mul)) return std::nullopt;
  const ops::Bounds bounds = rescaled ? rescaled->bounds : binary->bounds;
  const std::vector<TensorType> in = context.graph.types(work.inputs);
  const TensorType& out = context.out(work);
  const auto f = std::make_shared<ByteArithmetic>();
  // All three lists of kinds start alike.
  f->kind = rescaled ? static_cast<ByteArithmetic::Kind>(rescaled->kind)
                     : static_cast<ByteArithmetic::Kind>(binary->kind);
  f->is_real = work.is_stated;
  for (int i = 0; i < 3; ++i) {
    const TensorType& type = i < 2 ? in[i] : out;
    f->flips[i] = is_signed(type.dtype) == (i < 2) ? 128 : 0;
    f->zero_points[i] = type.quant->zero_point() + (i < 2 ? f->flips[i] : -f->flips[i]);
    f->scales[i] = type.quant->scale();
  }
  ops::IntRange range = bounds.stored(out);
  if (work.is_stated) {
    const Tensor ends = Tensor::zeros(out.with_shape({2}));
    ops::store_reals(std::array{bounds.min, bounds.max}, ends, ops::Convert::Ties::ToEven);
    range = {ends.ints()[0], ends.ints()[1]};
  }
  f->min = static_cast<int32_t>(range.min - f->flips[2]);
  f->max = static_cast<int32_t>(range.max - f->flips[2]);
  if (!f->is_real && !fit_arithmetic(formula_of(work, in, out), *f)) return std::nullopt;
  return {
      {[f, kernel = context.table.integers.arithmetic](const Lines& lines) { kernel(*f, lines); },
       kSlow}};
}

/// Makes a lookup table of the reference's results for every pair of bytes.
std::optional<LineFunction> byte_pairs(const Context& context, const Work& work) {
  // A lookup table pays off only for a large tensor.
  if (context.out(work).elements() < kByteValues * kByteValues / 8) return std::nullopt;
  const Tensor operands[] = {Tensor::zeros(context.in(work, 0).with_shape({kByteValues, 1})),
                             Tensor::zeros(context.in(work, 1).with_shape({kByteValues}))};
  for (const Tensor& operand : operands)
    std::iota(operand.storage->begin(), operand.storage->end(), 0);
  const Tensor results = Tensor::zeros(context.out(work).with_shape({kByteValues, kByteValues}));
  work.op->evaluate(operands, {&results, 1});
  const auto look_up = [table = results.storage](const Lines lines) {
    const uint8_t* entries = table->data();
    for (int64_t row = 0; row < lines.rows; ++row) {
      const uint8_t* a = lines.a.data + row * lines.a.row_step;
      const uint8_t* b = lines.b.data + row * lines.b.row_step;
      uint8_t* to = lines.output + row * lines.output_row_step;
      for (int64_t i = 0; i < lines.count; ++i)
        to[i] = entries[a[lines.a.is_single ? 0 : i] * kByteValues + b[lines.b.is_single ? 0 : i]];
    }
  };
  return {{look_up, 1}};
}

std::optional<LineFunction> kernel_function(const Context& context, const Work& work) {
  if (work.table) {
    return {{[table = work.table, kernel = context.table.integers.look_up](const Lines& lines) {
               kernel(table->data(), lines);
             },
             kQuick}};
  }
  if (work.traits().converts) return conversion(context, work);
  if (context.is_all_float32(work)) return float_function(context, work);
  if (!work.traits().is_elementwise || work.inputs.size() != 2 ||
      !is_scaled_byte(context.out(work)) ||
      !std::ranges::all_of(context.graph.types(work.inputs), is_scaled_byte)) {
    return std::nullopt;
  }
  const std::optional<LineFunction> arithmetic = byte_arithmetic(context, work);
  return arithmetic ? arithmetic : byte_pairs(context, work);
}

}  // namespace

std::optional<LineFunction> line_function(const Context& context, const Work& work) {
  const std::optional<LineFunction> function = kernel_function(context, work);
  return function ? function : scalar_function(context, work);
}

}  // namespace tg::cpu
