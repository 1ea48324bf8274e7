#pragma once

#include <map>

#include "base/file.hpp"
#include "graph/tensor.hpp"

namespace tg::onnx {

/// Numbers of TensorProto.DataType that no DType has.
enum ElementType : uint8_t { kBfloat16 = 16, kUint4 = 21, kInt4, kUint2 = 25, kInt2 };

/// The DType that stands for a TensorProto.DataType; Unsupported if there is none. bfloat16 widens
/// to float32, and integers of 4 or 2 bits to 8.
DType dtype_of(int64_t element_type);

/// 4 or 2 for integers that dtype_of() widens, else 0.
int narrow_bits(int64_t element_type);

struct DecodedTensor {
  Tensor tensor;
  int narrow_bits = 0;
};

/// Decodes TensorProtos. External data must lie in regular files within the model's folder.
class TensorDecoder {
 public:
  /// With an empty path, external data is bad input.
  /// `file` is as in ReadOptions.
  TensorDecoder(std::string model_path, std::shared_ptr<const MappedFile> file)
      : model_path_(std::move(model_path)), file_(std::move(file)) {}

  DecodedTensor decode(std::string_view message);

  /// The size of the external files that have been opened.
  int64_t external_bytes() const { return external_bytes_; }

 private:
  std::shared_ptr<TensorBytes> read_external(
      const std::map<std::string_view, std::string_view>& keys, int64_t size);

  std::string model_path_;
  std::shared_ptr<const MappedFile> file_;
  std::map<std::string, int64_t> file_sizes_;
  int64_t external_bytes_ = 0;
};

}  // namespace tg::onnx
