#include "kernels/integer_conv.hpp"

#include <cstring>
#include <utility>

#include "base/bytes.hpp"
#include "base/error.hpp"
#include "kernels/integer_methods.hpp"

namespace tg::kernels {

InputCoding::InputCoding(const ConvArithmetic& arithmetic, const DotKernels& dots)
    : input_bytes(byte_width(arithmetic.input_type)),
      element_bytes(static_cast<int>(kWord / dots.elements)),
      flip(input_bytes == 1 && is_signed(arithmetic.input_type) != dots.takes_signed ? 128 : 0),
      zero_point(static_cast<int32_t>(int64_t{arithmetic.input_zero_point} +
                                      (dots.takes_signed ? -flip : flip))) {}

void InputCoding::fill(uint8_t* to, int64_t count) const {
  if (element_bytes == 1) {
    std::memset(to, zero_point, count);
  } else {
    std::fill_n(reinterpret_cast<int16_t*>(to), count, static_cast<int16_t>(zero_point));
  }
}

void set_weight(uint8_t* word, int elements, int64_t index, int weight) {
  elements == kWord ? store(word + index, static_cast<int8_t>(weight))
                    : store(word + 2 * index, static_cast<int16_t>(weight));
}

IntegerConv::IntegerConv(const ConvGeometry& geometry, ConvArithmetic arithmetic,
                         std::span<const int16_t> weights, const KernelTable& table) {
  const ConvGeometry& g = geometry;
  const ConvArithmetic& a = arithmetic;
  TG_ASSERT(std::min({g.in_height, g.in_width, g.in_channels, g.out_height, g.out_width,
                      g.out_channels, g.kernel_height, g.kernel_width, g.stride_y, g.stride_x,
                      g.dilation_y, g.dilation_x}) >= 1);
  TG_ASSERT(!g.depthwise || g.in_channels == g.out_channels);
  TG_ASSERT(std::ssize(weights) == filter_size(g) * g.out_channels);
  TG_ASSERT((a.real ? std::ssize(a.real->shifts) : std::ssize(a.bias)) == g.out_channels);
  TG_ASSERT((a.real ? std::ssize(a.real->scales) : std::ssize(a.scale)) == g.out_channels);
  const auto is_byte = [](DType type) { return type == DType::I8 || type == DType::U8; };
  TG_ASSERT(is_byte(a.input_type) || a.input_type == DType::I16);
  TG_ASSERT(is_byte(a.output_type) ||
            (a.real ? a.output_type == DType::F32
                    : a.output_type == DType::I16 || a.output_type == DType::I32));

  const bool can_pad = a.input_zero_point >= lowest(a.input_type) &&
                       a.input_zero_point <= highest(a.input_type) && !is_mostly_padding(g);
  std::optional<Finisher> finisher;
  if (can_pad) finisher = Finisher::of(a, weights, g.out_channels, table.integers);
  if (!finisher) {
    method_ = make_wide_conv(g, std::move(arithmetic), weights);
    return;
  }
  const auto make = g.depthwise ? make_integer_depthwise : make_integer_dense;
  method_ = make(g, a, weights, std::move(*finisher), table.integers);
}

}  // namespace tg::kernels
