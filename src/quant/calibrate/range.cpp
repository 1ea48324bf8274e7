#include "quant/calibrate/range.hpp"

#include <cmath>

namespace tg::quant {

Range Range::of(const Tensor& tensor) {
  Range range;
  for (const float number : Reals(tensor)) {
    if (std::abs(number) < kHuge) range.include({number, number});
  }
  return range;
}

Range Range::held_by(const TensorType& type) {
  const auto real = [&](int64_t stored) {
    return type.quant->scale() * static_cast<float>(stored - type.quant->zero_point());
  };
  return {real(lowest(type.dtype)), real(highest(type.dtype))};
}

Reals::Reals(const Tensor& tensor) : storage_(tensor.storage) {
  const bool is_plain = tensor.type.dtype == DType::F32;
  if (!is_plain) converted_ = tensor.reals();
  span::operator=(is_plain ? span(tensor.as<float>()) : span(converted_));
}

}  // namespace tg::quant
