#include "deploy/c/literal.hpp"

#include <cmath>

#include "base/text.hpp"
#include "deploy/c_text.hpp"

namespace tg::c {
namespace {

/// Nine digits tell any two floats apart, and seventeen any two doubles.
std::string real_text(double number, bool is_single) {
  if (std::isnan(number)) return "NAN";
  if (std::isinf(number)) return number < 0 ? "-INFINITY" : "INFINITY";
  return is_single ? fmt::format("{:.8e}F", number) : fmt::format("{:.16e}", number);
}

}  // namespace

std::string_view type_name(DType dtype) {
  static constexpr std::string_view kIntegers[2][4] = {
      {"uint8_t", "uint16_t", "uint32_t", "uint64_t"}, {"int8_t", "int16_t", "int32_t", "int64_t"}};
  if (dtype == DType::F32) return "float";
  if (dtype == DType::F64) return "double";
  return kIntegers[is_signed(dtype) && !is_half(dtype)]
                  [std::countr_zero(static_cast<unsigned>(byte_width(dtype)))];
}

std::string Literal::of_integer(int64_t number) {
  return number == INT64_MIN ? "INT64_MIN" : std::to_string(number);
}

Literal::Literal(float number) : text(real_text(number, true)) {}

Literal::Literal(double number) : text(real_text(number, false)) {}

Literal::Literal(Scale scale) : text(fmt::format("{{{}U, {}}}", scale.multiplier, scale.shift)) {}

Literal::Literal(Rounding rounding)
    : text(std::array{"TG_ROUND_DOUBLE", "TG_ROUND_HALF_UP", "TG_ROUND_FLOOR",
                      "TG_ROUND_HALF_AWAY"}[static_cast<int>(rounding)]) {}

Literal::Literal(DType dtype) : text("TG_" + upper_case(std::string(dtype_name(dtype)))) {}

Literal::Literal(const Fields& fields) {
  std::vector<std::string> members;
  for (const auto& [name, value] : fields) members.push_back(fmt::format(".{} = {}", name, value));
  text = "{" + join(members, ", ") + "}";
}

Fields result_fields(const TensorType& type, const ops::Bounds& bounds) {
  const ops::IntRange range = bounds.stored(type);
  return {{"zero_point", zero_point_of(type)}, {"min", range.min}, {"max", range.max}};
}

std::string element_lines(const Tensor& tensor) {
  constexpr size_t kLineWidth = 88;
  const DType dtype = tensor.type.dtype;
  const int width = byte_width(dtype);
  std::string lines;
  size_t line_end = 0;
  for (const uint8_t* at = tensor.bytes().data(); at != std::to_address(tensor.bytes().end());
       at += width) {
    if (lines.size() >= line_end) line_end = (lines += "\n  ").size() + kLineWidth;
    if (dtype == DType::F32 || dtype == DType::F64) {
      lines += real_text(width == 4 ? load<float>(at) : load<double>(at), width == 4);
    } else if (dtype == DType::U64) {
      lines += std::to_string(load<uint64_t>(at)) + 'U';
    } else {
      lines += Literal(load_integer(is_half(dtype) ? DType::U16 : dtype, at)).text;
    }
    lines += ',';
  }
  return lines.empty() ? "0" : lines + '\n';
}

}  // namespace tg::c
