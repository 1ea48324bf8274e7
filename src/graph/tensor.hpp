#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/block_format.hpp"
#include "base/bytes.hpp"
#include "base/dtype.hpp"
#include "base/fixed_point.hpp"
#include "graph/tensor_bytes.hpp"

namespace tg {

using Shape = std::vector<int64_t>;

inline constexpr size_t kMaxRank = 8;
inline constexpr int64_t kMaxTensorBytes = int64_t{1} << 31;

/// Refuses, as bad input, a negative extent and a product that no tensor within the limit has.
int64_t element_count(std::span<const int64_t> shape);

/// Row-major strides, in elements.
Shape strides_of(std::span<const int64_t> shape);
int64_t stride_of(std::span<const int64_t> shape, int64_t axis);

/// One stored number of an integer or Bool type. `at` may be unaligned.
int64_t load_integer(DType dtype, const uint8_t* at);

/// Makes each true of a Bool tensor 1, which logic on its bits needs. Pillow's true is 255.
void normalise_bools(DType dtype, std::span<uint8_t> elements);

/// real = scale * (stored - zero_point), with one pair for the tensor or one per index of `axis`.
struct Quantisation {
  std::vector<float> scales;
  std::vector<int32_t> zero_points;  ///< As many as there are scales.
  int axis = 0;                      ///< 0 when there is one scale.
  /// For the weights of a layer, or the right operand of a product, whose model states integer
  /// multipliers, as TOSA does: one for each scale. They rescale the sums of products in place of
  /// what the real scales would give.
  std::vector<Scale> exact;
  Rounding exact_rounding = Rounding::Double;

  static Quantisation per_tensor(float scale, int32_t zero_point) {
    return {{scale}, {zero_point}};
  }
  bool is_per_axis() const { return scales.size() > 1; }
  float scale(int64_t index = 0) const { return scales[is_per_axis() ? index : 0]; }
  int32_t zero_point(int64_t index = 0) const { return zero_points[is_per_axis() ? index : 0]; }
  /// Those of these indices along `axis`.
  Quantisation picked(std::span<const int64_t> indices) const;
  bool operator==(const Quantisation&) const = default;
};

struct TensorType {
  DType dtype = DType::F32;
  Shape shape;
  std::optional<Quantisation> quant;
  /// For a constant float32 matrix that is stored in blocks. Only operators with the trait
  /// `takes_blocks` read one.
  std::optional<BlockFormat> blocks;

  static TensorType in_blocks(const BlockFormat& format, int64_t rows, int64_t columns) {
    return {DType::F32, {rows, columns}, std::nullopt, format};
  }
  BlockLayout layout() const { return {*blocks, shape[0], shape[1]}; }
  int rank() const { return static_cast<int>(shape.size()); }
  int64_t elements() const { return element_count(shape); }
  bool has_exact_scales() const { return quant && !quant->exact.empty(); }
  int64_t bytes() const;
  TensorType with_shape(Shape other) const { return {dtype, std::move(other), quant}; }
  /// Whether a stored number means the same real number in both types.
  bool same_encoding(const TensorType& other) const {
    return dtype == other.dtype && quant == other.quant && blocks == other.blocks;
  }
  bool operator==(const TensorType&) const = default;
};

/// Formats a type for messages, as in "int8[1, 8, 8, 3]".
std::string describe(const TensorType& type);

/// Refuses, as bad input, a type past the limits or with inconsistent quantisation.
void verify(const TensorType& type);

/// Refuses, as bad input, a multiplier that is negative or has over 31 bits, and a shift over 62.
Scale checked_scale(int64_t multiplier, int64_t shift);

/// Dense row-major values. Copies share their storage.
struct Tensor {
  TensorType type;
  std::shared_ptr<TensorBytes> storage;

  static Tensor zeros(TensorType type);
  /// `bytes` must have the type's size. Any byte but 0 is a true Bool.
  static Tensor from_bytes(TensorType type, Bytes bytes);
  static Tensor from_floats(Shape shape, std::span<const float> values);
  static Tensor from_ints(TensorType type, std::span<const int64_t> values);

  ByteSpan bytes() const { return *storage; }
  /// T must be the element type.
  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(storage->data()), storage->size() / sizeof(T)};
  }

  /// The stored numbers, not dequantised. ints() is for integer and Bool tensors.
  std::vector<int64_t> ints() const;
  std::vector<double> doubles() const;
  /// The real numbers: dequantised if there is a quantisation.
  std::vector<float> reals() const;
  /// These functions write the elements into the caller's memory, which must have room for all.
  void get_ints(std::span<int64_t> values) const;
  void get_doubles(std::span<double> values) const;
  void get_reals(std::span<float> values) const;

  /// Stores numbers as they are. Integer types wrap; doubles go to integers towards zero,
  /// saturating, with NaN as 0.
  void set_ints(std::span<const int64_t> values) const;
  void set_doubles(std::span<const double> values) const;
};

}  // namespace tg
