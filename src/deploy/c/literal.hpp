#pragma once

#include <fmt/format.h>

#include <concepts>

#include "base/fixed_point.hpp"
#include "graph/ops/bounds.hpp"

// Values and types as C spells them.
namespace tg::c {

/// The type of a stored element. Halves are held as their bits.
std::string_view type_name(DType dtype);

struct Literal;
/// The members of a struct, by name. Those that are left out are zero.
using Fields = std::vector<std::pair<std::string_view, Literal>>;

struct Literal {
  Literal(std::string code) : text(std::move(code)) {}
  Literal(const char* code) : text(code) {}
  template <std::integral T>
  Literal(T number) : Literal(of_integer(static_cast<int64_t>(number))) {}
  Literal(float number);
  Literal(double number);
  Literal(Scale scale);
  Literal(Rounding rounding);
  /// Gives an enum tg_type.
  Literal(DType dtype);
  Literal(const Fields& fields);

  std::string text;

 private:
  static std::string of_integer(int64_t number);
};

/// A struct tg_result: the type's zero point, and the range that it and `bounds` leave.
Fields result_fields(const TensorType& type, const ops::Bounds& bounds = {});

/// The zero point of a type with at most one.
inline int32_t zero_point_of(const TensorType& type) {
  return type.quant ? type.quant->zero_point() : 0;
}

/// The elements, separated by commas, on indented lines.
std::string element_lines(const Tensor& tensor);

}  // namespace tg::c

template <>
struct fmt::formatter<tg::c::Literal> : fmt::formatter<std::string_view> {
  auto format(const tg::c::Literal& literal, fmt::format_context& context) const {
    return formatter<std::string_view>::format(literal.text, context);
  }
};
