#include "formats/tflite/writer.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/tflite/export.hpp"
#include "graph/ops/npu_call.hpp"
#include "graph/ops/scratch.hpp"

namespace tg::tflite {
namespace {

class Writer {
 public:
  Writer(const Graph& graph, FileWriter& file, std::vector<std::string>& layer_tables)
      : graph_(graph),
        file_(file),
        layer_tables_(layer_tables),
        indices_(graph.values.size(), kAbsent),
        is_state_(graph.values.size()) {}

  Bytes run() {
    const Ports ports = add_graph();
    add_layer_tables();
    file_.add_arena_plan();
    return file_.finish(ports.inputs, ports.outputs);
  }

 private:
  Ports add_graph() {
    const std::vector<int32_t> inputs = indices(graph_.inputs);
    add_first_contents();
    for (const Node& node : graph_.nodes) {
      const auto* scratch = node.as<ops::Scratch>();
      if (!scratch) {
        add_operator(node);
      } else if (scratch->variable.empty()) {
        is_state_[node.outputs[0]] = scratch->is_state;
      } else {
        indices_[node.outputs[0]] = add_handle(scratch->variable);
      }
    }
    return {inputs, indices(graph_.outputs)};
  }

  int32_t add_handle(const std::string& variable) {
    Operator op{Code::VAR_HANDLE};
    op.options_type = fb::BuiltinOptions::VarHandleOptions;
    op.options = [&](flatbuffers::FlatBufferBuilder& builder) {
      return fb::CreateVarHandleOptionsDirect(builder, "", variable.c_str()).Union();
    };
    const int32_t handle = file_.add_resource(variable);
    file_.add_operator(op, {}, {handle});
    return handle;
  }

  void add_first_contents() {
    std::vector<const Node*> variables;
    for (const Node& node : graph_.nodes) {
      if (node.as<ops::Scratch>() && !node.inputs.empty()) variables.push_back(&node);
    }
    if (variables.empty()) return;
    const int32_t subgraph = file_.add_subgraph([&] {
      for (const Node* node : variables) {
        const int32_t handle = add_handle(node->as<ops::Scratch>()->variable);
        file_.add_operator({Code::ASSIGN_VARIABLE},
                           {handle, file_.add_tensor(graph_.values[node->inputs[0]])}, {});
      }
      return Ports{};
    });
    Operator op{Code::CALL_ONCE};
    op.set_options(fb::CreateCallOnceOptions, subgraph);
    file_.add_operator(op, {}, {});
  }

  void add_subgraphs(Operator& op) {
    std::vector<int32_t> numbers;
    for (const Graph& inner : op.subgraphs)
      numbers.push_back(
          file_.add_subgraph([&] { return Writer(inner, file_, layer_tables_).add_graph(); }));
    if (op.code == Code::IF) return op.set_options(fb::CreateIfOptions, numbers[0], numbers[1]);
    op.set_options(fb::CreateWhileOptions, numbers[0], numbers[1]);
  }

  int32_t index(ValueId id) {
    if (id == kAbsent) return kAbsent;
    if (indices_[id] == kAbsent) indices_[id] = file_.add_tensor(graph_.values[id], is_state_[id]);
    return indices_[id];
  }

  std::vector<int32_t> indices(const std::vector<ValueId>& ids) {
    std::vector<int32_t> all;
    for (const ValueId id : ids) all.push_back(index(id));
    return all;
  }

  void add_operator(const Node& node) {
    Operator op = to_operator(graph_, node);
    if (!op.subgraphs.empty()) add_subgraphs(op);
    if (const auto* call = node.as<ops::NpuCall>()) layer_tables_.push_back(call->layer_table);
    std::vector<int32_t> inputs;
    for (const Operand& operand : op.inputs) {
      if (const auto& tensor = operand.constant) {
        const std::string name = fmt::format("{}/input{}", node.layer(), inputs.size());
        inputs.push_back(file_.add_tensor({name, tensor->type, tensor->storage}));
      } else {
        inputs.push_back(index(operand.value));
      }
    }
    std::vector<int32_t> outputs = indices(op.outputs.empty() ? node.outputs : op.outputs);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i] != kAbsent) continue;
      const Operand& like = op.inputs[i];
      outputs[i] =
          file_.add_tensor({fmt::format("{}/unused{}", node.layer(), i),
                            like.constant ? like.constant->type : graph_.type(like.value)});
    }
    file_.add_operator(op, inputs, outputs);
  }

  void add_layer_tables() {
    Bytes tables;
    append(tables, kLayerTablesVersion);
    for (const std::string& table : layer_tables_) {
      append(tables, static_cast<uint32_t>(table.size()));
      append_bytes(tables, as_bytes(table));
    }
    if (!std::ranges::all_of(layer_tables_, &std::string::empty))
      file_.add_metadata(kLayerTables, tables);
  }

  const Graph& graph_;
  FileWriter& file_;
  std::vector<std::string>& layer_tables_;  ///< Of all calls so far; a branch's come at its If.
  std::vector<int32_t> indices_;            ///< Of each value's tensor, once it is written.
  std::vector<bool> is_state_;
};

}  // namespace

Bytes write(Graph graph) {
  expand(graph);
  FileWriter file;
  std::vector<std::string> layer_tables;
  return Writer(graph, file, layer_tables).run();
}

}  // namespace tg::tflite
