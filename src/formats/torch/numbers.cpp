// Arithmetic on sizes, which are known once the inputs' shapes are.
#include <cmath>

#include "base/error.hpp"
#include "formats/torch/call.hpp"

namespace tg::torch {
namespace {

struct Formula {
  double (*of)(double a, double b);
  /// The result is an integer always, never, or if the operands are.
  enum class Kind : uint8_t { Whole, Real, AsOperands } kind = Kind::AsOperands;
  bool is_unary = false;
};

const std::map<std::string_view, Formula>& formulas() {
  using enum Formula::Kind;
  static const std::map<std::string_view, Formula> kAll = {
      {"_operator.add", {[](double a, double b) { return a + b; }}},
      {"_operator.sub", {[](double a, double b) { return a - b; }}},
      {"_operator.mul", {[](double a, double b) { return a * b; }}},
      {"_operator.truediv", {[](double a, double b) { return a / b; }, Real}},
      {"_operator.floordiv", {[](double a, double b) { return std::floor(a / b); }}},
      {"_operator.mod", {[](double a, double b) { return a - b * std::floor(a / b); }}},
      {"_operator.pow", {[](double a, double b) { return std::pow(a, b); }}},
      {"_operator.neg", {[](double a, double) { return -a; }, AsOperands, true}},
      {"_operator.eq", {[](double a, double b) -> double { return a == b; }, Whole}},
      {"_operator.ne", {[](double a, double b) -> double { return a != b; }, Whole}},
      {"_operator.lt", {[](double a, double b) -> double { return a < b; }, Whole}},
      {"_operator.le", {[](double a, double b) -> double { return a <= b; }, Whole}},
      {"_operator.gt", {[](double a, double b) -> double { return a > b; }, Whole}},
      {"_operator.ge", {[](double a, double b) -> double { return a >= b; }, Whole}},
      {"_operator.and_", {[](double a, double b) -> double { return a != 0 && b != 0; }}},
      {"_operator.or_", {[](double a, double b) -> double { return a != 0 || b != 0; }}},
      {"torch.sym_not", {[](double a, double) -> double { return a == 0; }, Whole, true}},
      {"torch.sym_max", {[](double a, double b) { return std::max(a, b); }}},
      {"torch.sym_min", {[](double a, double b) { return std::min(a, b); }}},
      {"torch.sym_float", {[](double a, double) { return a; }, Real, true}},
      {"torch.sym_int", {[](double a, double) { return std::trunc(a); }, Whole, true}},
      {"torch._sym_sqrt", {[](double a, double) { return std::sqrt(a); }, Real, true}},
      {"math.trunc", {[](double a, double) { return std::trunc(a); }, Whole, true}},
      {"math.floor", {[](double a, double) { return std::floor(a); }, Whole, true}},
      {"math.ceil", {[](double a, double) { return std::ceil(a); }, Whole, true}}};
  return kAll;
}

}  // namespace

std::optional<Number> evaluate_number(const Call& call) {
  const Builder& builder = call.builder;
  if (call.type == "aten.sym_size") {
    const Shape shape = builder.shape(call.x());
    return Number::of(shape[onnx::normal_axis(call.integer("dim"), std::ssize(shape))]);
  }
  if (call.type == "aten.sym_numel") return Number::of(builder.type(call.x()).elements());
  if (call.type == "aten.item" || call.type == "aten._local_scalar_dense")
    return call.number(call.name_at(0));
  const auto found = formulas().find(call.type);
  if (found == formulas().end()) return std::nullopt;
  const auto& [of, kind, is_unary] = found->second;
  const Number a = call.number(call.name_at(0));
  const Number b = is_unary ? a : call.number(call.name_at(1));
  const double result = of(a.real, b.real);
  if (kind == Formula::Kind::Real || (kind != Formula::Kind::Whole && !(a.integer && b.integer)))
    return Number{result};
  // Doubles hold integers exactly up to here.
  if (!(std::abs(result) < 0x1p53)) bad_input("it computes the size {}", result);
  return result == std::trunc(result) ? Number::of(static_cast<int64_t>(result)) : Number{result};
}

}  // namespace tg::torch
