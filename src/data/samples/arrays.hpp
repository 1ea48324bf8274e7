#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/tensor.hpp"
#include "tensorglass/array.hpp"

namespace tg {

/// Dense row-major values that are only read: a tensor's, or in the caller's memory. Copies share
/// them.
class ArrayView {
 public:
  ArrayView(const Tensor& tensor)
      : type(tensor.type), bytes_(tensor.bytes()), owner_(tensor.storage) {}
  /// Refuses, as bad input, an unknown element type and a size past the limit.
  explicit ArrayView(const tensorglass::Array& lent);

  ByteSpan bytes() const { return bytes_; }
  /// A copy of the `index`th stretch that has this shape.
  Tensor part(Shape shape, int64_t index) const;
  Tensor copy() const;
  tensorglass::Array lent_as(std::string name) const;

  TensorType type;

 private:
  ByteSpan bytes_;
  std::shared_ptr<const void> owner_;
};

struct NamedArray {
  std::string name;
  ArrayView array;
};

/// As tensorglass::Options::arrays.
using LentArrays = std::map<std::string, std::vector<tensorglass::Array>>;

/// The arrays of a NumPy file, whose kind is told by its contents. An .npy gives one entry with an
/// empty name. The arrays of an .npz may unpack to kMaxFileBytes in all. Errors name the file.
/// What is `lent` under that path takes its place.
std::vector<NamedArray> read_arrays(const std::string& path, const LentArrays& lent = {});

/// The arrays of an .npy or .npz file that is already in memory.
std::vector<NamedArray> parse_arrays(ByteSpan contents);

/// A repeated name gets a number: "y", "y_2".
std::vector<NamedArray> with_distinct_names(std::vector<NamedArray> arrays);

/// An .npz file that depends on nothing but `arrays`, with distinct names.
Bytes npz_bytes(const std::vector<NamedArray>& arrays);

}  // namespace tg
