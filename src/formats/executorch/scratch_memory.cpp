#include "formats/executorch/scratch_memory.hpp"

#include <utility>

#include "graph/ops/cast.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/reshape.hpp"

namespace tg::executorch {
namespace {

class ScratchPlacer {
 public:
  explicit ScratchPlacer(Graph& graph)
      : graph_(graph), uses_(graph), nodes_(graph.nodes), is_dropped_(nodes_.size()) {}

  void run(const PortOffsets& offsets) {
    std::vector<int> calls;
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      if (nodes_[index].as<ops::Delegate>()) calls.push_back(index);
    }
    for (size_t i = 0; i < calls.size(); ++i) {
      Node& call = nodes_[calls[i]];
      auto offset = offsets.at(call.outputs[0]).begin();
      for (ValueId& id : std::span(call.inputs).subspan(ops::npu_operand::kFirstData))
        id = place_input(id, *offset++, calls[i], i > 0 ? calls[i - 1] : Uses::kNoProducer - 1);
      for (ValueId& id : call.outputs)
        id = place_output(id, *offset++, calls[i], i + 1 == calls.size());
    }
    graph_.nodes.clear();
    for (int index = 0; index < std::ssize(nodes_); ++index) {
      for (Node& copy : before_[index]) graph_.nodes.push_back(std::move(copy));
      if (!is_dropped_[index]) graph_.nodes.push_back(std::move(nodes_[index]));
      for (Node& copy : after_[index]) graph_.nodes.push_back(std::move(copy));
    }
  }

 private:
  bool has_one_use(ValueId id) const {
    return uses_.readers[id].size() == 1 && !uses_.is_output[id];
  }

  /// Whether the node only drops or attaches scales, which a delegate's operand may as well have.
  bool relabels(int index) const {
    if (index == Uses::kNoProducer || is_dropped_[index]) return false;
    const Node& node = nodes_[index];
    return node.as<ops::Cast>() &&
           graph_.type(node.inputs[0]).dtype == graph_.type(node.outputs[0]).dtype;
  }

  ValueId twin_of(ValueId id) {
    return graph_.add_value(graph_.values[id].name + "/in_scratch", graph_.type(id));
  }

  Node copy(ValueId from, ValueId to, int call) const {
    auto op = std::make_shared<ops::Reshape>();
    op->shape = graph_.type(from).shape;
    return {op, {from}, {to}, {nodes_[call].layer() + "/copy"}};
  }

  ValueId place_input(ValueId id, int64_t offset, int call, int call_before) {
    if (const int producer = uses_.producer[id]; has_one_use(id) && relabels(producer)) {
      is_dropped_[producer] = true;
      id = nodes_[producer].inputs[0];
    }
    if (!has_one_use(id) || uses_.producer[id] <= call_before || graph_.values[id].is_constant()) {
      const ValueId twin = twin_of(id);
      before_[call].push_back(copy(std::exchange(id, twin), twin, call));
    }
    graph_.values[id].arena_offset = offset;
    return id;
  }

  ValueId place_output(ValueId id, int64_t offset, int call, bool is_last_call) {
    if (has_one_use(id) && relabels(uses_.readers[id][0])) {
      is_dropped_[uses_.readers[id][0]] = true;
      id = nodes_[uses_.readers[id][0]].outputs[0];
      uses_.producer[id] = call;
    }
    if (!is_last_call) {
      const ValueId twin = twin_of(id);
      after_[call].push_back(copy(twin, std::exchange(id, twin), call));
    }
    graph_.values[id].arena_offset = offset;
    return id;
  }

  Graph& graph_;
  Uses uses_;
  std::vector<Node> nodes_;
  std::vector<bool> is_dropped_;
  /// The copies around each call, by its index.
  std::map<int, std::vector<Node>> before_;
  std::map<int, std::vector<Node>> after_;
};

}  // namespace

void place_in_scratch(Graph& graph, const PortOffsets& offsets) {
  ScratchPlacer(graph).run(offsets);
}

}  // namespace tg::executorch
