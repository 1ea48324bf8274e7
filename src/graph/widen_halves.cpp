#include "graph/widen_halves.hpp"

#include <map>
#include <set>
#include <utility>

#include "graph/ops/cached_attention.hpp"
#include "graph/ops/cast.hpp"
#include "graph/ops/convert.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/state.hpp"

namespace tg {
namespace {

class Widener {
 public:
  Widener(Graph& graph, bool widens_constants)
      : graph_(graph), widens_constants_(widens_constants) {}

  void run() {
    for (Node& node : std::exchange(graph_.nodes, {})) {
      if (keeps_its_types(node)) {
        for (const ValueId id : node.inputs) narrow(id);
      } else {
        for (ValueId& id : node.inputs) id = wide(id);
        for (ValueId& id : node.outputs) {
          if (!is_half(graph_.type(id).dtype)) continue;
          only_wide_.insert(id);
          id = add_twin(id);
        }
      }
      graph_.nodes.push_back(std::move(node));
    }
    for (const ValueId id : graph_.outputs) narrow(id);
  }

 private:
  bool keeps_its_types(const Node& node) const {
    const bool converts_floats = node.as<ops::Convert>() && !graph_.type(node.inputs[0]).quant &&
                                 !graph_.type(node.outputs[0]).quant;
    return converts_floats || node.as<ops::Cast>() || node.as<ops::Foreign>() ||
           node.as<ops::Delegate>() || node.as<ops::Scratch>() || accesses_variable(node) ||
           node.as<ops::CachedAttention>() || !subgraphs(*node.op).empty();
  }

  ValueId add_twin(ValueId id) {
    return twins_[id] = graph_.add_value(graph_.values[id].name + "/float32",
                                         {DType::F32, graph_.type(id).shape});
  }

  void add_cast(ValueId from, ValueId to) {
    graph_.nodes.push_back({std::make_shared<ops::Cast>(), {from}, {to}, {graph_.values[to].name}});
  }

  ValueId wide(ValueId id) {
    if (!is_half(graph_.type(id).dtype)) return id;
    if (const auto known = twins_.find(id); known != twins_.end()) return known->second;
    const ValueId twin = add_twin(id);
    if (const Value& value = graph_.values[id]; value.is_constant() && !widens_constants_) {
      graph_.nodes.push_back({std::make_shared<ops::Convert>(), {id}, {twin}, {value.name}});
    } else if (value.is_constant()) {
      graph_.values[twin].data =
          Tensor::from_floats(value.type.shape, value.constant().reals()).storage;
    } else {
      add_cast(id, twin);
    }
    return twin;
  }

  void narrow(ValueId id) {
    if (only_wide_.erase(id) > 0) add_cast(twins_.at(id), id);
  }

  Graph& graph_;
  bool widens_constants_;
  std::map<ValueId, ValueId> twins_;
  std::set<ValueId> only_wide_;  ///< Values of which only the twin has been computed.
};

}  // namespace

void widen_halves(Graph& graph) { Widener(graph, true).run(); }

void widen_computed_halves(Graph& graph) { Widener(graph, false).run(); }

}  // namespace tg
