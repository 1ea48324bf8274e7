// Elementwise works that are too rare for kernels: those of 16-bit models, and those that ONNX's
// dynamic quantisation puts around an integer product.
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.hpp"
#include "cpu/line_functions.hpp"
#include "graph/ops/binary.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/rescale.hpp"
#include "graph/ops/table.hpp"
#include "graph/ops/unary.hpp"

namespace tg::cpu {
namespace {

using kernels::Lines;
using Binary = ops::Binary::Kind;

/// `function` takes one `In`, or two.
template <class In, class Function>
LineFunction each(double nanoseconds, Function function) {
  const auto apply = [function](const Lines lines) {
    for (int64_t row = 0; row < lines.rows; ++row) {
      const uint8_t* a = lines.a.data + row * lines.a.row_step;
      const uint8_t* b = lines.b.data + row * lines.b.row_step;
      // The function is copied, so that the compiler knows that no output overwrites it.
      const auto line = [&, own = function](size_t a_step, size_t b_step) {
        uint8_t* to = lines.output + row * lines.output_row_step;
        for (int64_t i = 0; i < lines.count; ++i) {
          const In x = load<In>(a + i * a_step);
          if constexpr (std::is_invocable_v<Function, In>) {
            store(to + i * sizeof(decltype(own(x))), own(x));
          } else {
            store(to + i * sizeof(decltype(own(x, x))), own(x, load<In>(b + i * b_step)));
          }
        }
      };
      if (lines.a.is_single) {
        line(0, lines.b.is_single ? 0 : sizeof(In));
      } else {
        lines.b.is_single ? line(sizeof(In), 0) : line(sizeof(In), sizeof(In));
      }
    }
  };
  return {apply, nanoseconds};
}

template <class Byte>
Byte saturated(float x) {
  using Limits = std::numeric_limits<Byte>;
  return static_cast<Byte>(std::isnan(x) ? 0 : ops::limit<float>(x, Limits::min(), Limits::max()));
}

std::optional<LineFunction> cast(DType from, DType to) {
  if (to == DType::I32 && from == DType::I8) return each<int8_t>(0.2, [](int32_t x) { return x; });
  if (to == DType::I32 && from == DType::U8) return each<uint8_t>(0.2, [](int32_t x) { return x; });
  if (to == DType::F32 && from == DType::I32)
    return each<int32_t>(0.2, [](int32_t x) { return static_cast<float>(x); });
  if (from != DType::F32) return std::nullopt;
  if (to == DType::I8) return each<float>(1, [](float x) { return saturated<int8_t>(x); });
  if (to == DType::U8) return each<float>(1, [](float x) { return saturated<uint8_t>(x); });
  return std::nullopt;
}

float nearest_even(float x) {
  constexpr float kWhole = 0x1p23F;  // Floats of this size or more have no fraction.
  return std::abs(x) < kWhole ? std::copysign(std::abs(x) + kWhole - kWhole, x) : x;
}

/// As in the reference, a result that does not fit keeps its low bits.
std::optional<LineFunction> int32_arithmetic(const ops::Binary& op) {
  if (!op.bounds.is_open()) return std::nullopt;
  if (op.kind == Binary::Add) return each<uint32_t>(0.2, std::plus<uint32_t>());
  if (op.kind == Binary::Sub) return each<uint32_t>(0.2, std::minus<uint32_t>());
  return each<uint32_t>(0.3, std::multiplies<uint32_t>());
}

LineFunction int16_arithmetic(const ops::Binary& op, const std::vector<TensorType>& in,
                              const TensorType& out) {
  const int64_t zero_a = in[0].quant->zero_point(), zero_b = in[1].quant->zero_point();
  const auto finish = [range = op.bounds.stored(out), zero = int64_t{out.quant->zero_point()}](
                          int64_t value, Scale scale) {
    const int64_t steps = rescale(value, scale, Rounding::Double);
    return static_cast<int16_t>(ops::limit(steps, range.min - zero, range.max - zero) + zero);
  };
  if (op.kind == Binary::Mul) {
    return each<int16_t>(1.5,
                         [=, scale = op.product_scale(in[0], in[1], out)](int16_t a, int16_t b) {
                           return finish((a - zero_a) * (b - zero_b), scale);
                         });
  }
  return each<int16_t>(4, [=, adds = op.kind == Binary::Add,
                           s = ops::add_scales(in[0], in[1], out)](int16_t a, int16_t b) {
    const int64_t x = rescale((a - zero_a) << s.left_shift, s.a, Rounding::Double);
    const int64_t y = rescale((b - zero_b) << s.left_shift, s.b, Rounding::Double);
    return finish(adds ? x + y : x - y, s.output);
  });
}

/// Makes a lookup table of the reference's results for every int16.
std::optional<LineFunction> int16_table(const Context& context, const Work& work) {
  constexpr int64_t kValues = 1 << 16;
  // A lookup table pays off only for a large tensor.
  if (context.out(work).elements() < kValues / 8) return std::nullopt;
  const Tensor all = Tensor::zeros(context.in(work).with_shape({kValues}));
  std::iota(all.as<uint16_t>().begin(), all.as<uint16_t>().end(), 0);
  const Tensor results = Tensor::zeros(context.out(work).with_shape({kValues}));
  try {
    work.op->evaluate({&all, 1}, {&results, 1});
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Internal) throw;
    return std::nullopt;  // The operator refuses some number, which the data may never hold.
  }
  return each<uint16_t>(0.7, [owner = results.storage,
                              entries = results.as<int16_t>()](uint16_t x) { return entries[x]; });
}

template <class In, class Out>
LineFunction rescaling(const Context& context, const Work& work) {
  const auto zero_of = [](const TensorType& type) -> int64_t {
    return type.quant ? type.quant->zero_point() : 0;
  };
  const TensorType& out = context.out(work);
  const int64_t zero = zero_of(out);
  const int64_t zero_a = zero_of(context.in(work));
  if (const auto* op = work.as<ops::Rescale>()) {
    return each<In>(1.5, [=, by = op->of(0), range = ops::centred_range(out)](In x) {
      return static_cast<Out>(range.clamp(by(x - zero_a)) + zero);
    });
  }
  const ops::RescaledBinary& op = *work.as<ops::RescaledBinary>();
  return each<In>(
      4, [=, zero_b = zero_of(context.in(work, 1)), range = op.bounds.stored(out)](In a, In b) {
        return static_cast<Out>(range.clamp(op.combine(a - zero_a, b - zero_b) + zero));
      });
}

/// Calls `visit` with a number of the type, if that is int8, int16 or int32.
template <class Visit>
std::optional<LineFunction> with_signed(DType dtype, const Visit& visit) {
  if (dtype == DType::I8) return visit(int8_t{});
  if (dtype == DType::I16) return visit(int16_t{});
  if (dtype == DType::I32) return visit(int32_t{});
  return std::nullopt;
}

}  // namespace

std::optional<LineFunction> scalar_function(const Context& context, const Work& work) {
  const auto all_are = [&](DType dtype, bool is_scaled) {
    const auto is_one = [&](const TensorType& type) {
      return type.dtype == dtype &&
             (type.quant ? is_scaled && !type.quant->is_per_axis() : !is_scaled);
    };
    return std::ranges::all_of(context.graph.types(work.inputs), is_one) &&
           is_one(context.out(work));
  };
  if (work.as<ops::Cast>()) return cast(context.in(work).dtype, context.out(work).dtype);
  if (work.as<ops::Table>() && all_are(DType::I16, true)) return int16_table(context, work);
  if (work.traits().is_elementwise && (work.as<ops::Rescale>() || work.as<ops::RescaledBinary>())) {
    return with_signed(context.in(work).dtype, [&]<class In>(In) {
      return with_signed(context.out(work).dtype,
                         [&]<class Out>(Out) { return rescaling<In, Out>(context, work); });
    });
  }
  if (const auto* unary = work.as<ops::Unary>()) {
    if (all_are(DType::I16, true)) return int16_table(context, work);
    if (all_are(DType::F32, false) && unary->kind == ops::Unary::Kind::Round)
      return each<float>(1, [](float x) { return nearest_even(x); });
  }
  const auto* binary = work.as<ops::Binary>();
  if (!binary || binary->kind > Binary::Mul) return std::nullopt;
  if (all_are(DType::I32, false)) return int32_arithmetic(*binary);
  if (!all_are(DType::I16, true)) return std::nullopt;
  return int16_arithmetic(*binary, context.graph.types(work.inputs), context.out(work));
}

}  // namespace tg::cpu
