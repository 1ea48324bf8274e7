#include "deploy/probe/log_format.hpp"

#include "graph/nested.hpp"
#include "graph/ops/delegate.hpp"

namespace tg::probe {

uint32_t checksum(ByteSpan bytes, uint32_t sum) {
  for (const uint8_t byte : bytes) sum = (sum ^ byte) * 16777619;
  return sum;
}

uint16_t line_check(std::string_view statement) {
  const uint32_t sum = checksum(as_bytes(statement));
  return static_cast<uint16_t>(sum ^ sum >> 16);
}

uint32_t fingerprint(const Graph& graph) {
  uint32_t sum = kEmptyChecksum;
  for_each_graph(graph, [&](const Graph& one) {
    for (const Node& node : one.nodes) {
      if (node.as<ops::Delegate>())
        sum = checksum(*one.values[node.inputs[ops::Delegate::kProgram]].data, sum);
    }
  });
  return sum;
}

}  // namespace tg::probe
