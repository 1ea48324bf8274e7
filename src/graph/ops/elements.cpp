#include "graph/ops/elements.hpp"

namespace tg::ops {
namespace {

void copy_element(uint8_t* to, const uint8_t* from, int width) {
  // Constant sizes compile to single moves.
  if (width == 1) return store(to, *from);
  if (width == 2) return store(to, load<uint16_t>(from));
  if (width == 4) return store(to, load<uint32_t>(from));
  store(to, load<uint64_t>(from));
}

struct Taker {
  const uint8_t* source;
  const AxisOffsets& offsets;
  const uint8_t* fill;
  int width;
  uint8_t* next;

  void walk(size_t axis, int64_t base) {
    const bool is_last = axis + 1 == offsets.size();
    for (const int64_t share : offsets[axis]) {
      const int64_t offset = base == kNoSource || share == kNoSource ? kNoSource : base + share;
      if (is_last) {
        copy_element(next, offset == kNoSource ? fill : source + offset * width, width);
        next += width;
      } else {
        walk(axis + 1, offset);
      }
    }
  }
};

}  // namespace

WorkVector<int64_t> ints(const Tensor& tensor) {
  WorkVector<int64_t> values(tensor.type.elements());
  tensor.get_ints(values);
  return values;
}

WorkVector<double> doubles(const Tensor& tensor) {
  WorkVector<double> values(tensor.type.elements());
  tensor.get_doubles(values);
  return values;
}

WorkVector<float> reals(const Tensor& tensor) {
  WorkVector<float> values(tensor.type.elements());
  tensor.get_reals(values);
  return values;
}

WorkVector<int64_t> ordered_ints(const Tensor& tensor) {
  WorkVector<int64_t> values = ints(tensor);
  if (tensor.type.dtype == DType::U64) {
    for (int64_t& value : values) value ^= INT64_MIN;
  }
  return values;
}

WorkVector<int64_t> centred(const Tensor& tensor) {
  WorkVector<int64_t> values = ints(tensor);
  const int64_t zero_point = tensor.type.quant ? tensor.type.quant->zero_point() : 0;
  for (int64_t& value : values) value -= zero_point;
  return values;
}

void store_centred(WorkVector<int64_t> values, const Tensor& output, const Bounds& bounds) {
  const int64_t zero_point = output.type.quant ? output.type.quant->zero_point() : 0;
  const IntRange stored = bounds.stored(output.type);
  const IntRange range{stored.min - zero_point, stored.max - zero_point};
  for (int64_t& value : values) value = range.clamp(value) + zero_point;
  output.set_ints(values);
}

void store_bounded(WorkVector<double> values, const Tensor& output, const Bounds& bounds) {
  if (!bounds.is_open()) {
    for (double& value : values) value = limit<double>(value, bounds.min, bounds.max);
  }
  output.set_doubles(values);
}

AxisOffsets broadcast_offsets(Extents from, Extents to) {
  AxisOffsets offsets(to.size());
  // An empty tensor's other extents may be huge.
  if (element_count(to) == 0) return offsets;
  for (int64_t axis = 0; axis < std::ssize(to); ++axis) {
    const int64_t own = axis - (std::ssize(to) - std::ssize(from));
    offsets[axis] = progression(to[axis], 0, own < 0 || from[own] == 1 ? 0 : stride_of(from, own));
  }
  return offsets;
}

AxisOffsets permute_offsets(Extents shape, Extents order) {
  AxisOffsets offsets(order.size());
  if (element_count(shape) == 0) return offsets;
  for (size_t axis = 0; axis < order.size(); ++axis)
    offsets[axis] = progression(shape[order[axis]], 0, stride_of(shape, order[axis]));
  return offsets;
}

void take(const uint8_t* source, int width, const AxisOffsets& offsets, std::span<uint8_t> output,
          const uint8_t* fill) {
  if (output.empty()) return;
  if (offsets.empty()) return copy_element(output.data(), source, width);
  Taker{source, offsets, fill, width, output.data()}.walk(0, 0);
}

void take(const Tensor& source, const AxisOffsets& offsets, const Tensor& output,
          const uint8_t* fill) {
  take(source.bytes().data(), byte_width(source.type.dtype), offsets, *output.storage, fill);
}

Tensor broadcast(const Tensor& tensor, const Shape& shape) {
  if (tensor.type.shape == shape) return tensor;
  Tensor result = Tensor::zeros(tensor.type.with_shape(shape));
  take(tensor, broadcast_offsets(tensor.type.shape, shape), result);
  return result;
}

Tensor permute(const Tensor& tensor, const std::vector<int64_t>& order) {
  Shape shape;
  for (const int64_t axis : order) shape.push_back(tensor.type.shape[axis]);
  Tensor result = Tensor::zeros({tensor.type.dtype, shape});
  take(tensor, permute_offsets(tensor.type.shape, order), result);
  return result;
}

}  // namespace tg::ops
