#include "formats/executorch/writer.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "base/text.hpp"
#include "formats/executorch/blocks.hpp"
#include "formats/executorch/kernels.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/state.hpp"

namespace tg::executorch {
namespace {

class MethodWriter {
 public:
  explicit MethodWriter(const Graph& graph) : graph_(graph), uses_(graph) {}

  Written run() {
    std::vector<Slot> inputs;
    for (const ValueId id : graph_.inputs) inputs.push_back(add_tensor(id));
    Written written;
    for (const Node& node : graph_.nodes) {
      if (node.as<ops::Scratch>() && !is_state(node)) continue;
      if (const std::optional<std::string> reason = add_node(node))
        written.obstacles.push_back(fmt::format("layer {}: {}", quote(node.layer()), *reason));
    }
    std::set<int32_t> ports;
    for (const Slot slot : inputs) ports.insert(slot.index);
    std::vector<Slot> outputs;
    for (const ValueId id : graph_.outputs) {
      Slot slot = operand(id);
      // The caller would have to supply the memory of an output that is not planned.
      if (!file_.is_planned(slot) || !ports.insert(slot.index).second) {
        const Slot from = std::exchange(slot, file_.add_tensor(graph_.type(id)));
        file_.add_kernel("aten::view_copy.out", {from, graph_.type(id).shape}, {slot});
      }
      file_.set_name(slot, graph_.values[id].name);
      outputs.push_back(slot);
    }
    written.file = file_.finish(inputs, outputs);
    written.method_bytes = method_bytes(File(written.file).method());
    std::ranges::copy_if(
        file_.kernels(), std::back_inserter(written.kernels),
        [](const std::string& name) { return !name.starts_with("executorch_prim::"); });
    return written;
  }

 private:
  Slot add_tensor(ValueId id) {
    const Value& value = graph_.values[id];
    return slots_[id] = value.is_constant() ? file_.add_constant(value.constant())
                                            : file_.add_tensor(value.type, value.name);
  }

  Slot operand(ValueId id) { return slots_.contains(id) ? slots_[id] : add_tensor(id); }

  /// Gives the reason if it cannot.
  std::optional<std::string> add_node(const Node& node) try {
    if (node.as<ops::Delegate>()) {
      add_delegate(node);
    } else {
      const Slot result = add_kernels(file_, graph_, node, [&](ValueId id) { return operand(id); });
      slots_[node.outputs[0]] = result;
    }
    return std::nullopt;
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unsupported) throw;
    return error.what();
  }

  /// Puts those of `ids` that are among `ports` first, in that order, and the others in the order
  /// in which they are made. A delegate that is the whole model then has the model's signature. And
  /// an input that the program never reads is copied before any that has taken over its memory.
  std::vector<ValueId> ordered(std::span<const ValueId> ids,
                               const std::vector<ValueId>& ports) const {
    std::vector<ValueId> sorted(ids.begin(), ids.end());
    std::ranges::stable_sort(sorted, {}, [&](ValueId id) {
      return std::pair(std::ranges::find(ports, id), uses_.producer[id]);
    });
    return sorted;
  }

  void add_delegate(const Node& node) {
    using namespace ops::npu_operand;
    const auto& call = *node.as<ops::Delegate>();
    if (!call.is_isolated) unsupported("it was compiled for another runtime");
    const auto own = [&](int position) -> const Value& {
      return graph_.values[npu_input(node, position)];
    };
    Blocks blocks{*own(ops::Delegate::kProgram).data, *own(kConstants).data,
                  own(kArena).type.bytes()};
    std::vector<Slot> operands;
    const auto port = [&](ValueId id) {
      operands.push_back(operand(id));
      // Sizes are also asked for before the arena is planned.
      return Port::of(graph_.type(id), graph_.values[id].arena_offset.value_or(0));
    };
    for (const ValueId id : ordered(std::span(node.inputs).subspan(kFirstData), graph_.inputs)) {
      if (!is_input_type(graph_.type(id).dtype))
        unsupported("ExecuTorch gives an Ethos-U no {}", dtype_name(graph_.type(id).dtype));
      blocks.inputs.push_back(port(id));
    }
    for (const ValueId id : ordered(node.outputs, graph_.outputs))
      blocks.outputs.push_back(port(id));
    file_.add_delegate(write_blocks(blocks),
                       {{kLayersSpec, call.layer_table},
                        {kFastScratchSpec, std::to_string(own(kFastScratch).type.bytes())}},
                       operands);
  }

  const Graph& graph_;
  Uses uses_;
  FileWriter file_;
  std::map<ValueId, Slot> slots_;
};

}  // namespace

Written write(const Graph& graph) { return MethodWriter(graph).run(); }

}  // namespace tg::executorch
