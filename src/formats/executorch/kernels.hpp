#pragma once

#include "formats/executorch/file_writer.hpp"
#include "graph/graph.hpp"

namespace tg::executorch {

/// Adds the portable and quantised kernels that compute a node, and gives its result. `operand`
/// gives the tensor of one of its inputs. Unsupported if we know no kernels that compute just what
/// the node does.
Slot add_kernels(FileWriter& file, const Graph& graph, const Node& node,
                 const std::function<Slot(ValueId)>& operand);

}  // namespace tg::executorch
