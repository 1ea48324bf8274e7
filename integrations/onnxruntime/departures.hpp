#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace tensorglass::ort {

/// As much of a node of ONNX's own domain as tells how ONNX Runtime computes it.
struct NodeFacts {
  struct Input {
    bool is_given = false;
    bool is_float = false;
    std::vector<int64_t> shape;  ///< A dynamic extent is negative.
    std::vector<float> numbers;  ///< The numbers of a short float32 constant.
  };

  std::string op;
  int64_t opset = 0;
  std::vector<Input> inputs;
  std::map<std::string, std::vector<int64_t>> integers;  ///< These two maps hold the attributes.
  std::map<std::string, std::string> words;
};

/// Why the host must keep a node for which its answer may not be that of ONNX's specification,
/// which Tensorglass follows. Empty for any other node.
std::string departure(const NodeFacts& node);

}  // namespace tensorglass::ort
