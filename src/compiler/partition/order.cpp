#include "compiler/partition/order.hpp"
#include "graph/state.hpp"

#include <algorithm>
#include <map>
#include <utility>

namespace tg::compiler {
namespace {

class Orderer {
 public:
  Orderer(const Graph& graph, const Uses& uses, const std::vector<int>& nodes)
      : graph_(graph), uses_(uses), nodes_(nodes) {
    // Finds the memory that each node needs by itself, with its branches in the order that is best
    // for a tree (Sethi-Ullman).
    const std::vector<bool> is_state = state_values(graph);
    std::vector<int> last_writer = uses.producer;
    for (const int index : nodes) {
      std::vector<int> branches;
      for (const ValueId id : graph.nodes[index].inputs) {
        // The nodes that take one state keep their order.
        const int producer =
            is_state[id] ? std::exchange(last_writer[id], index) : uses.producer[id];
        if (needs_.contains(producer) && std::ranges::count(branches, producer) == 0)
          branches.push_back(producer);
      }
      std::ranges::sort(branches, {}, [&](int branch) {
        return std::pair(result_bytes(branch) - needs_[branch], branch);
      });
      int64_t held = 0;
      int64_t need = 0;
      for (const int branch : branches) {
        need = std::max(need, held + needs_[branch]);
        held += result_bytes(branch);
      }
      needs_[index] = std::max(need, held + result_bytes(index));
      branches_[index] = std::move(branches);
    }
  }

  /// Puts each node straight after its branches. The branch that needs the most memory goes first
  /// or last.
  std::vector<int> depth_first(bool hungriest_first) const {
    std::vector<int> order;
    std::map<int, size_t> branches_taken;
    for (const int root : nodes_) {
      if (feeds_partition(root) || branches_taken.contains(root)) continue;
      for (std::vector<int> path{root}; !path.empty();) {
        const std::vector<int>& branches = branches_.at(path.back());
        const size_t taken = branches_taken[path.back()]++;
        if (taken == branches.size()) {
          order.push_back(path.back());
          path.pop_back();
          continue;
        }
        const int branch = branches[hungriest_first ? taken : branches.size() - 1 - taken];
        if (!branches_taken.contains(branch)) path.push_back(branch);
      }
    }
    return order;
  }

  /// Gives the peak, not counting what is live at the start.
  int64_t peak_bytes(const std::vector<int>& order) const {
    std::map<ValueId, size_t> reads;
    int64_t level = 0;
    int64_t peak = 0;
    for (const int index : order) {
      peak = std::max(peak, level += result_bytes(index));
      for (const ValueId id : graph_.nodes[index].inputs) {
        if (++reads[id] == uses_.readers[id].size() && !uses_.is_output[id] &&
            !graph_.values[id].is_constant()) {
          level -= graph_.type(id).bytes();
        }
      }
    }
    return peak;
  }

 private:
  int64_t result_bytes(int index) const {
    int64_t bytes = 0;
    for (const ValueId id : graph_.nodes[index].outputs) bytes += graph_.type(id).bytes();
    return bytes;
  }

  bool feeds_partition(int index) const {
    return std::ranges::any_of(graph_.nodes[index].outputs, [&](ValueId id) {
      return std::ranges::any_of(uses_.readers[id],
                                 [&](int reader) { return needs_.contains(reader); });
    });
  }

  const Graph& graph_;
  const Uses& uses_;
  const std::vector<int>& nodes_;
  std::map<int, int64_t> needs_;
  std::map<int, std::vector<int>> branches_;
};

}  // namespace

void order_nodes(const Graph& graph, std::vector<Partition>& partitions) {
  const Uses uses(graph);
  for (Partition& part : partitions) {
    if (!part.is_delegated()) continue;
    const Orderer orderer(graph, uses, part.nodes);
    const std::vector<int> orders[] = {orderer.depth_first(true), orderer.depth_first(false),
                                       part.nodes};
    part.nodes = std::ranges::min(
        orders, {}, [&](const std::vector<int>& order) { return orderer.peak_bytes(order); });
  }
}

}  // namespace tg::compiler
