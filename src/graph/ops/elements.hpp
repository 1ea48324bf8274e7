#pragma once

#include <algorithm>

#include "base/work_memory.hpp"
#include "graph/op.hpp"
#include "graph/ops/bounds.hpp"

namespace tg::ops {

// What the operators' reference evaluations share.

using Extents = std::span<const int64_t>;

/// The next three do what the Tensor's functions of these names do.
WorkVector<int64_t> ints(const Tensor& tensor);
WorkVector<double> doubles(const Tensor& tensor);
WorkVector<float> reals(const Tensor& tensor);

/// Numbers that compare as the stored integers do, also for uint64.
WorkVector<int64_t> ordered_ints(const Tensor& tensor);

/// The stored numbers less the zero point, of a tensor with at most one.
WorkVector<int64_t> centred(const Tensor& tensor);

/// Adds the zero point if there is one, applies `bounds` and the type's range, and stores.
void store_centred(WorkVector<int64_t> values, const Tensor& output, const Bounds& bounds = {});
void store_bounded(WorkVector<double> values, const Tensor& output, const Bounds& bounds);

/// Stores `function` of each centred number. On a long 8-bit input it runs once for each of the
/// 256 values.
template <class Function>
void map_centred(const Tensor& input, const Tensor& output, const Bounds& bounds,
                 const Function& function) {
  constexpr int64_t kValues = 256;
  WorkVector<int64_t> values = centred(input);
  const TensorType& type = input.type;
  if (type.quant && byte_width(type.dtype) == 1 && std::ssize(values) > kValues) {
    const int64_t least = (is_signed(type.dtype) ? INT8_MIN : 0) - type.quant->zero_point();
    int64_t table[kValues];
    for (int64_t i = 0; i < kValues; ++i) table[i] = function(least + i);
    for (int64_t& value : values) value = table[value - least];
  } else {
    for (int64_t& value : values) value = function(value);
  }
  store_centred(std::move(values), output, bounds);
}

/// For each axis of a result and each index along it, a share of the source element's offset.
using AxisOffsets = WorkVector<WorkVector<int64_t>>;
/// In AxisOffsets: there is no source element.
inline constexpr int64_t kNoSource = -1;

/// start, start + step, and so on.
template <class Vector = WorkVector<int64_t>>
Vector progression(int64_t count, int64_t start, int64_t step) {
  Vector numbers(count);
  for (int64_t i = 0; i < count; ++i) numbers[i] = start + i * step;
  return numbers;
}

/// What repeats a tensor of shape `from` to the shape `to`, to which it must broadcast.
AxisOffsets broadcast_offsets(Extents from, Extents to);

/// What makes axis order[i] of a tensor of this shape axis i.
AxisOffsets permute_offsets(Extents shape, Extents order);

/// Fills `output` in row-major order with the elements of `source`, each of `width` bytes, at the
/// sums of `offsets`, and with the element `fill` where a share is kNoSource.
void take(const uint8_t* source, int width, const AxisOffsets& offsets, std::span<uint8_t> output,
          const uint8_t* fill = nullptr);
void take(const Tensor& source, const AxisOffsets& offsets, const Tensor& output,
          const uint8_t* fill = nullptr);

/// Does what take() does, and gives `count` results.
template <class T>
WorkVector<T> taken(const WorkVector<T>& source, const AxisOffsets& offsets, int64_t count) {
  WorkVector<T> result(count);
  take(reinterpret_cast<const uint8_t*>(source.data()), sizeof(T), offsets,
       {reinterpret_cast<uint8_t*>(result.data()), result.size() * sizeof(T)});
  return result;
}

template <class T>
WorkVector<T> broadcast(WorkVector<T> values, Extents from, Extents to) {
  if (std::ranges::equal(from, to)) return values;
  return taken(values, broadcast_offsets(from, to), element_count(to));
}

// The next two functions allocate, so evaluate() must not call them.

Tensor broadcast(const Tensor& tensor, const Shape& shape);

/// The result has no quantisation.
Tensor permute(const Tensor& tensor, const std::vector<int64_t>& order);

}  // namespace tg::ops
