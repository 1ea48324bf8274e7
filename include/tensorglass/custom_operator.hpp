#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <utility>
#include <vector>

#pragma GCC visibility push(default)

namespace tensorglass {

/// An ONNX operator that your program computes on the CPU. No file can hold it, so it serves run(),
/// bench() and inspect(). Either function may throw Error.
struct CustomOperator {
  struct Type {
    std::string element;  ///< NumPy's name, such as "float32".
    std::vector<int64_t> shape;
  };
  /// Elements are dense and in row-major order.
  struct Input {
    Type type;
    const void* data;
  };
  struct Output {
    Type type;
    void* data;
  };
  /// The node's attributes by name. A single value is a list of one.
  struct Attributes {
    std::map<std::string, std::vector<int64_t>> integers;
    std::map<std::string, std::vector<float>> reals;
    std::map<std::string, std::vector<std::string>> strings;
  };

  /// The shape rule, called while the model is read. The model is untrusted: check what it gives.
  std::function<std::vector<Type>(const std::vector<Type>& inputs, const Attributes&)> output_types;
  /// Fills the outputs. Calibration may call it from several threads at once.
  std::function<void(const std::vector<Input>&, const std::vector<Output>&, const Attributes&)>
      compute;
};

/// By domain, which is empty for standard operators, and type.
using CustomOperators = std::map<std::pair<std::string, std::string>, CustomOperator>;

}  // namespace tensorglass

#pragma GCC visibility pop
