#pragma once

#include <string>
#include <vector>

namespace tg::onnx {

/// The names of the operators that we read, which include all that we write.
std::vector<std::string> operator_names();

}  // namespace tg::onnx

namespace tg::tflite {

/// The names of the builtin operators, such as "CONV_2D".
std::vector<std::string> operator_names();

}  // namespace tg::tflite
