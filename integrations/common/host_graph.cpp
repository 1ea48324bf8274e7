#include "common/host_graph.hpp"

namespace tensorglass::hosts {

Ports HostGraph::ports_of(std::span<const int> some) const {
  std::vector<bool> is_inside(nodes.size());
  for (const int index : some) is_inside[index] = true;
  std::vector<bool> is_wanted(values.size());
  for (size_t index = 0; index < nodes.size(); ++index) {
    for (const int id : nodes[index].inputs) is_wanted[id] = is_wanted[id] || !is_inside[index];
  }
  Ports ports;
  std::vector<bool> is_known(values.size());
  for (const int index : some) {
    for (const int id : nodes[index].inputs) {
      if (!is_known[id] && !values[id].is_constant) ports.inputs.push_back(id);
      is_known[id] = true;
    }
    for (const int id : nodes[index].outputs) {
      if (!is_known[id] && (is_wanted[id] || values[id].is_output)) ports.outputs.push_back(id);
      is_known[id] = true;
    }
  }
  return ports;
}

std::vector<int> HostGraph::producers() const {
  std::vector<int> found(values.size(), -1);
  for (int index = 0; index < std::ssize(nodes); ++index) {
    for (const int id : nodes[index].outputs) found[id] = index;
  }
  return found;
}

}  // namespace tensorglass::hosts
