#include "compiler/deployment.hpp"

#include "graph/nested.hpp"
#include "npu/timing/host.hpp"

namespace tg {

std::optional<double> Deployment::host_cycles(const Graph& board, const Node& node,
                                              const Target& target) const {
  return timing::host_cost(board, node, target).cycles;
}

int64_t Deployment::stored_bytes(Graph board) const {
  std::set<const TensorBytes*> seen;
  int64_t bytes = 0;
  for_each_graph(board, [&](const Graph& graph) {
    for (const Value& value : graph.values)
      bytes += value.is_constant() && seen.insert(value.data.get()).second ? value.type.bytes() : 0;
  });
  return bytes;
}

}  // namespace tg
