#pragma once

#include "graph/graph.hpp"

namespace tg::tflite {

/// TensorFlow's converter writes row i of a list as the concatenation of list[:i], the row and
/// list[i + 1:]. Those slices have no fixed shape, so the reader has carried all three operators
/// along. This makes one Scatter of each such group in a loop's body.
void recover_list_writes(Graph& body);

}  // namespace tg::tflite
