#include "deploy/c/layers/elements.hpp"

#include "graph/ops/elements.hpp"
#include "graph/ops/rules.hpp"

namespace tg::c {

const char* tie_rule(ops::Convert::Ties ties) {
  return ties == ops::Convert::Ties::ToEven ? "TG_TIES_TO_EVEN" : "TG_TIES_AWAY";
}

std::string Element::number() const {
  return is_half(type.dtype) ? fmt::format("tg_from_{}({})", dtype_name(type.dtype), stored)
                             : stored;
}

std::string Element::centred() const {
  return fmt::format("((int64_t){} - {})", stored, zero_point);
}

std::string Element::real() const {
  if (!type.quant) return (byte_width(type.dtype) == 8 ? "(float)(double)" : "(float)") + number();
  if (byte_width(type.dtype) <= 2)
    return fmt::format("({} * (float)({} - {}))", scale, stored, zero_point);
  return fmt::format("(float)({} * ((double){} - {}))", scale, stored, zero_point);
}

std::string Element::from_number(const std::string& number) const {
  const DType dtype = type.dtype;
  if (is_half(dtype)) return fmt::format("tg_to_{}((float)({}))", dtype_name(dtype), number);
  if (is_float(dtype) || dtype == DType::Bool) return from_integer(number);
  if (dtype == DType::U64) return fmt::format("tg_truncate_unsigned({})", number);
  return from_integer(fmt::format("tg_truncate({}, {}, {})", number, Literal(lowest(dtype)),
                                  Literal(highest(dtype))));
}

std::string Element::from_integer(const std::string& integer) const {
  if (type.dtype == DType::Bool) return fmt::format("({}) != 0", integer);
  return fmt::format("({})({})", type_name(type.dtype), integer);
}

std::string Element::from_real(const std::string& real, ops::Convert::Ties ties) const {
  if (!type.quant) return from_number(real);
  const char* rule = tie_rule(ties);
  if (byte_width(type.dtype) <= 2) {
    return from_integer(fmt::format("tg_quantise({}, {}, {}, (struct tg_result){{{}, {}, {}}})",
                                    real, scale, rule, zero_point, lowest(type.dtype),
                                    highest(type.dtype)));
  }
  return from_number(
      fmt::format("(double)tg_nearest({} / {}, {}) + {}", real, scale, rule, zero_point));
}

void for_each_element(Function& function, std::vector<Operand> inputs, const Operand& output,
                      const std::function<std::string(Elements)>& value) {
  function.unit.use("tg_convert.h");
  const Shape& shape = output.type.shape;
  inputs.push_back(output);
  // Each operand has a walk through its elements, and one through its scales.
  std::vector<Walk> walks;
  for (const auto& [pointer, type] : inputs) {
    Shape scales(type.rank(), 1);
    if (type.quant && type.quant->is_per_axis())
      scales[type.quant->axis] = type.shape[type.quant->axis];
    walks.push_back(Walk::broadcasting(type.shape, shape));
    walks.push_back(Walk::broadcasting(scales, shape));
  }
  function.loops(shape, walks, [&](const Indices& at) {
    std::vector<Element> elements;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto& [pointer, type] = inputs[i];
      Element& element = elements.emplace_back(Element{type, pointer + '[' + at[2 * i] + ']'});
      if (!type.quant) continue;
      const std::vector<float>& scales = type.quant->scales;
      const std::vector<int32_t>& zero_points = type.quant->zero_points;
      element.scale = Literal(scales[0]).text;
      element.zero_point = Literal(zero_points[0]).text;
      if (!type.quant->is_per_axis()) continue;
      const std::string index = '[' + at[2 * i + 1] + ']';
      element.scale =
          function.unit.array(Tensor::from_floats({std::ssize(scales)}, scales)) + index;
      element.zero_point =
          function.array(DType::I32, Shape(zero_points.begin(), zero_points.end())) + index;
    }
    const std::string result = value(elements);
    function.line("{} = {};", elements.back().stored, result);
  });
}

Operand as_floats(Function& function, const Operand& operand) {
  if (operand.type.dtype == DType::F32) return operand;
  const Operand floats{function.scratch(DType::F32, operand.type.elements()),
                       {DType::F32, operand.type.shape}};
  for_each_element(function, {operand}, floats, [](Elements e) { return e[0].real(); });
  return floats;
}

Fields reals_fields(Function& function, const Operand& operand) {
  if (!ops::is_quantised(operand.type))
    return {{"data", as_floats(function, operand).pointer}, {"type", DType::F32}};
  return {{"data", operand.pointer},
          {"type", operand.type.dtype},
          {"scale", operand.type.quant->scale()},
          {"zero_point", operand.type.quant->zero_point()}};
}

void look_up_bytes(Function& function, const Op& op, std::vector<Tensor> operands,
                   const Operand& input, const Operand& output) {
  constexpr int64_t kValues = 256;
  for (Tensor& operand : operands) {
    operand = operand.storage ? Tensor{operand.type.with_shape({1}), operand.storage}
                              : Tensor::from_ints(operand.type.with_shape({kValues}),
                                                  ops::progression<Shape>(kValues, 0, 1));
  }
  const Tensor results = Tensor::zeros(output.type.with_shape({kValues}));
  op.evaluate(operands, {&results, 1});
  const std::string table = function.unit.array(results);
  const int64_t count = output.type.elements();
  if (byte_width(output.type.dtype) == 1) {
    function.unit.use("tg_arithmetic.h");
    return function.line("tg_map_bytes({}, {}, {}, {});", table, input.pointer, output.pointer,
                         count);
  }
  function.loop(count, [&](const std::string& i) {
    function.line("{0}[{1}] = {2}[(uint8_t){3}[{1}]];", output.pointer, i, table, input.pointer);
  });
}

std::string rescaled(const std::string& value, Scale scale, Rounding rounding) {
  return fmt::format("tg_rescale({}, (struct tg_scale){}, {})", value, Literal(scale),
                     Literal(rounding));
}

std::string finished(const std::string& centred, const TensorType& type,
                     const ops::Bounds& bounds) {
  const ops::IntRange range = bounds.stored(type);
  const int64_t zero = zero_point_of(type);
  return Element{type}.from_integer(fmt::format("tg_limit({}, {}, {}) + {}", centred,
                                                Literal(range.min - zero),
                                                Literal(range.max - zero), zero));
}

std::array<int64_t, 3> around_axis(const Shape& shape, int64_t axis) {
  return {element_count(std::span(shape).first(axis)), shape[axis], stride_of(shape, axis)};
}

}  // namespace tg::c
