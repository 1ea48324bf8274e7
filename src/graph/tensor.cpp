#include "graph/tensor.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/error.hpp"
#include "base/half.hpp"
#include "base/text.hpp"

namespace tg {
namespace {

/// Calls `visit` with the tensor's elements as a typed span. Halves arrive as their bits.
template <class Visit>
void with_elements(const Tensor& tensor, const Visit& visit) {
  switch (tensor.type.dtype) {
    case DType::F32:
      return visit(tensor.as<float>());
    case DType::F64:
      return visit(tensor.as<double>());
    case DType::I8:
      return visit(tensor.as<int8_t>());
    case DType::Bool:
    case DType::U8:
      return visit(tensor.as<uint8_t>());
    case DType::I16:
      return visit(tensor.as<int16_t>());
    case DType::F16:
    case DType::BF16:
    case DType::U16:
      return visit(tensor.as<uint16_t>());
    case DType::I32:
      return visit(tensor.as<int32_t>());
    case DType::U32:
      return visit(tensor.as<uint32_t>());
    case DType::I64:
      return visit(tensor.as<int64_t>());
    case DType::U64:
      return visit(tensor.as<uint64_t>());
  }
}

template <class T>
T saturating_cast(double value) {
  if constexpr (std::is_integral_v<T>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return 0;
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
    if (value <= static_cast<double>(Limits::min())) return Limits::min();
  }
  return static_cast<T>(value);
}

/// Calls `take(index, number)` for each stored number.
template <class Take>
void for_each_number(const Tensor& tensor, const Take& take) {
  const auto each = [&](auto elements, auto widen) {
    for (size_t i = 0; i < elements.size(); ++i) take(i, static_cast<double>(widen(elements[i])));
  };
  if (tensor.type.dtype == DType::F16)
    return each(tensor.as<uint16_t>(), [](uint16_t bits) { return half_to_float(bits); });
  if (tensor.type.dtype == DType::BF16)
    return each(tensor.as<uint16_t>(), [](uint16_t bits) { return bfloat_to_float(bits); });
  with_elements(tensor, [&](auto elements) { each(elements, [](auto x) { return x; }); });
}

template <class Number>
void set_numbers(const Tensor& tensor, std::span<const Number> values) {
  TG_ASSERT(std::ssize(values) == tensor.type.elements());
  const auto each = [&](auto elements, auto narrow) {
    for (size_t i = 0; i < values.size(); ++i) elements[i] = narrow(values[i]);
  };
  const auto single = [](Number x) { return static_cast<float>(static_cast<double>(x)); };
  if (tensor.type.dtype == DType::F16)
    return each(tensor.as<uint16_t>(), [&](Number x) { return float_to_half(single(x)); });
  if (tensor.type.dtype == DType::BF16)
    return each(tensor.as<uint16_t>(), [&](Number x) { return float_to_bfloat(single(x)); });
  if (tensor.type.dtype == DType::Bool)
    return each(tensor.as<uint8_t>(), [](Number x) { return x != 0; });
  with_elements(tensor, [&]<class T>(std::span<T> elements) {
    if constexpr (std::is_integral_v<Number>) {
      each(elements, [](Number x) { return static_cast<T>(x); });
    } else {
      each(elements, [](Number x) { return saturating_cast<T>(x); });
    }
  });
}

void verify_quantisation(const TensorType& type) {
  const Quantisation& quant = *type.quant;
  if (is_float(type.dtype)) bad_input("a {} tensor has a scale", dtype_name(type.dtype));
  if (quant.scales.empty() || quant.scales.size() != quant.zero_points.size()) {
    bad_input("{} scales come with {} zero points", quant.scales.size(), quant.zero_points.size());
  }
  if (quant.is_per_axis() && (quant.axis < 0 || quant.axis >= type.rank() ||
                              type.shape[quant.axis] != std::ssize(quant.scales))) {
    bad_input("{} scales do not fit axis {} of {}", quant.scales.size(), quant.axis,
              describe(type));
  }
  if (!quant.exact.empty() && quant.exact.size() != quant.scales.size())
    bad_input("{} scales come with {} multipliers", quant.scales.size(), quant.exact.size());
  for (const Scale scale : quant.exact) checked_scale(scale.multiplier, scale.shift);
  for (const float scale : quant.scales) {
    if (!std::isfinite(scale) || scale < 0) bad_input("a scale is {}", scale);
  }
  for (const int32_t zero_point : quant.zero_points) {
    if (zero_point < lowest(type.dtype) || zero_point > highest(type.dtype)) {
      bad_input("zero point {} is outside {}", zero_point, dtype_name(type.dtype));
    }
  }
}

}  // namespace

Scale checked_scale(int64_t multiplier, int64_t shift) {
  constexpr int64_t kMostShift = 62;
  if (multiplier < 0 || multiplier > INT32_MAX || shift < 0 || shift > kMostShift)
    bad_input("the multiplier {} with the shift {} is out of range", multiplier, shift);
  return {multiplier, static_cast<int>(shift)};
}

Quantisation Quantisation::picked(std::span<const int64_t> indices) const {
  Quantisation result{.axis = indices.size() > 1 ? axis : 0, .exact_rounding = exact_rounding};
  for (const int64_t index : indices) {
    result.scales.push_back(scales[index]);
    result.zero_points.push_back(zero_points[index]);
    if (!exact.empty()) result.exact.push_back(exact[index]);
  }
  return result;
}

int64_t element_count(std::span<const int64_t> shape) {
  // Zeros do not excuse the other extents: strides are their products too.
  int64_t bound = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) bad_input("shape {} has a negative extent", list_text(shape));
    if (extent > kMaxTensorBytes || (bound *= std::max<int64_t>(extent, 1)) > kMaxTensorBytes) {
      bad_input("shape {} is past the limit of {} for one tensor", list_text(shape),
                size_text(kMaxTensorBytes));
    }
    empty |= extent == 0;
  }
  return empty ? 0 : bound;
}

Shape strides_of(std::span<const int64_t> shape) {
  Shape strides(shape.size(), 1);
  for (size_t i = shape.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * shape[i - 1];
  return strides;
}

int64_t stride_of(std::span<const int64_t> shape, int64_t axis) {
  return element_count(shape.subspan(axis + 1));
}

int64_t load_integer(DType dtype, const uint8_t* at) {
  TG_ASSERT(!is_float(dtype));
  uint64_t bits = 0;
  std::memcpy(&bits, at, byte_width(dtype));
  const int spare = is_signed(dtype) ? 64 - 8 * byte_width(dtype) : 0;
  return static_cast<int64_t>(bits << spare) >> spare;
}

std::string describe(const TensorType& type) {
  return fmt::format("{}{}", dtype_name(type.dtype), list_text(type.shape));
}

int64_t TensorType::bytes() const {
  const int64_t count = elements();
  if (!blocks) return count * byte_width(dtype);
  const BlockLayout parts = layout();
  return parts.panels * parts.panel_bytes;
}

void verify(const TensorType& type) {
  if (type.shape.size() > kMaxRank) {
    bad_input("rank {} is past the limit of {}", type.shape.size(), kMaxRank);
  }
  if (type.blocks && (type.dtype != DType::F32 || type.rank() != 2 || type.elements() == 0))
    bad_input("{} cannot be stored in blocks", describe(type));
  if (type.bytes() > kMaxTensorBytes) {
    bad_input("{} is past the limit of {} for one tensor", describe(type),
              size_text(kMaxTensorBytes));
  }
  if (type.quant) verify_quantisation(type);
}

Tensor Tensor::zeros(TensorType type) {
  auto storage = std::make_shared<TensorBytes>(type.bytes());
  return {std::move(type), std::move(storage)};
}

void normalise_bools(DType dtype, std::span<uint8_t> elements) {
  if (dtype != DType::Bool) return;
  for (uint8_t& byte : elements) byte = byte != 0;
}

Tensor Tensor::from_bytes(TensorType type, Bytes bytes) {
  TG_ASSERT(std::ssize(bytes) == type.bytes());
  normalise_bools(type.dtype, bytes);
  return {std::move(type), std::make_shared<TensorBytes>(std::move(bytes))};
}

Tensor Tensor::from_floats(Shape shape, std::span<const float> values) {
  Tensor tensor = zeros({DType::F32, std::move(shape)});
  TG_ASSERT(std::ssize(values) == tensor.type.elements());
  std::copy(values.begin(), values.end(), tensor.as<float>().begin());
  return tensor;
}

Tensor Tensor::from_ints(TensorType type, std::span<const int64_t> values) {
  Tensor tensor = zeros(std::move(type));
  tensor.set_ints(values);
  return tensor;
}

std::vector<int64_t> Tensor::ints() const {
  std::vector<int64_t> values(type.elements());
  get_ints(values);
  return values;
}

std::vector<double> Tensor::doubles() const {
  std::vector<double> values(type.elements());
  get_doubles(values);
  return values;
}

std::vector<float> Tensor::reals() const {
  if (type.dtype == DType::F32 && !type.blocks) return {as<float>().begin(), as<float>().end()};
  std::vector<float> values(type.elements());
  get_reals(values);
  return values;
}

void Tensor::get_ints(std::span<int64_t> values) const {
  TG_ASSERT(!is_float(type.dtype) && values.size() * byte_width(type.dtype) == bytes().size());
  with_elements(*this, [&](auto from) { std::copy(from.begin(), from.end(), values.begin()); });
}

void Tensor::get_doubles(std::span<double> values) const {
  TG_ASSERT(values.size() * byte_width(type.dtype) == bytes().size());
  for_each_number(*this, [&](size_t i, double number) { values[i] = number; });
}

void Tensor::get_reals(std::span<float> values) const {
  if (type.blocks) {
    const BlockLayout layout = type.layout();
    for (int64_t row = 0; row < layout.rows; ++row)
      layout.get_reals(storage->data(), row, &values[row * layout.columns]);
    return;
  }
  TG_ASSERT(values.size() * byte_width(type.dtype) == bytes().size());
  if (type.dtype == DType::F32) return void(std::ranges::copy(as<float>(), values.begin()));
  if (!type.quant)
    return for_each_number(*this, [&](size_t i, double x) { values[i] = static_cast<float>(x); });
  const Quantisation& quant = *type.quant;
  const size_t run = quant.is_per_axis() ? stride_of(type.shape, quant.axis) : values.size();
  with_elements(*this, [&](auto stored) {
    for (size_t start = 0; start < values.size(); start += run) {
      const auto index = static_cast<int64_t>(start / run % quant.scales.size());
      const double scale = quant.scale(index);
      const double zero_point = quant.zero_point(index);
      for (size_t i = start; i < start + run; ++i)
        values[i] = static_cast<float>(scale * (static_cast<double>(stored[i]) - zero_point));
    }
  });
}

void Tensor::set_ints(std::span<const int64_t> values) const { set_numbers(*this, values); }

void Tensor::set_doubles(std::span<const double> values) const { set_numbers(*this, values); }

}  // namespace tg
