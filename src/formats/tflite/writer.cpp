#include "formats/tflite/writer.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/text.hpp"
#include "formats/nibbles.hpp"
#include "formats/tflite/export.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/state.hpp"

namespace tg::tflite {
namespace {

/// The operators that take INT4: which input, and the version. LiteRT's converter states 7 for
/// DEPTHWISE_CONV_2D and 6 for DEQUANTIZE, which its reference kernels compute but do not register.
struct NibbleInput {
  Code code;
  size_t index;
  int version;
};
constexpr NibbleInput kNibbleInputs[] = {{Code::CONV_2D, 1, 7},
                                         {Code::DEPTHWISE_CONV_2D, 1, 6},
                                         {Code::FULLY_CONNECTED, 1, 10},
                                         {Code::DEQUANTIZE, 0, 4}};

class Writer {
 public:
  Writer(const Graph& graph, Weights weights, FileWriter& file,
         std::vector<std::string>& layer_tables)
      : graph_(graph),
        weights_(weights),
        file_(file),
        layer_tables_(layer_tables),
        indices_(graph.values.size(), kAbsent),
        is_state_(graph.values.size()) {}

  Bytes run() {
    const Ports ports = add_graph();
    if (const std::optional<ValueId> arena = arena_to_hold(graph_)) {
      file_.add_operator({Code::SHAPE}, {index(*arena)},
                         {file_.add_tensor({"arena/held", {DType::I32, {1}}})});
    }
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
      numbers.push_back(file_.add_subgraph(
          [&] { return Writer(inner, weights_, file_, layer_tables_).add_graph(); }));
    if (op.code == Code::IF) return op.set_options(fb::CreateIfOptions, numbers[0], numbers[1]);
    op.set_options(fb::CreateWhileOptions, numbers[0], numbers[1]);
  }

  int32_t index(ValueId id) {
    if (id == kAbsent) return kAbsent;
    if (indices_[id] == kAbsent)
      indices_[id] =
          file_.add_tensor(graph_.values[id],
                           is_state_[id] ? FileWriter::Holding::State : FileWriter::Holding::Plain);
    return indices_[id];
  }

  std::vector<int32_t> indices(const std::vector<ValueId>& ids) {
    std::vector<int32_t> all;
    for (const ValueId id : ids) all.push_back(index(id));
    return all;
  }

  /// Which input to write as INT4, if any. Raises the operator's version for it.
  std::optional<size_t> choose_packed_input(const Node& node, Operator& op) const {
    const auto* input = std::ranges::find(kNibbleInputs, op.code, &NibbleInput::code);
    if (weights_ != Weights::Packed || input == std::end(kNibbleInputs) || node.as<ops::Foreign>())
      return std::nullopt;
    // A hybrid layer would get other arithmetic, and the int16 depthwise kernel reads INT4 as int8.
    const DType dtype = graph_.type(node.inputs[0]).dtype;
    if (dtype != DType::I8 && (dtype != DType::I16 || op.code == Code::DEPTHWISE_CONV_2D))
      return std::nullopt;
    const Value& weights = graph_.values[node.inputs[input->index]];
    const auto& quant = weights.type.quant;
    if (!weights.is_constant() || weights.type.elements() == 0 || weights.type.dtype != DType::I8 ||
        !quant || std::ranges::count(quant->zero_points, 0) != std::ssize(quant->scales) ||
        !fit_nibbles(weights.constant().as<int8_t>()))
      return std::nullopt;
    op.version = std::max(op.version, input->version);
    return input->index;
  }

  void add_operator(const Node& node) {
    Operator op = to_operator(graph_, node);
    if (!op.subgraphs.empty()) add_subgraphs(op);
    if (const auto* call = node.as<ops::Delegate>()) layer_tables_.push_back(call->layer_table);
    const std::optional<size_t> packed = choose_packed_input(node, op);
    std::vector<int32_t> inputs;
    for (const Operand& operand : op.inputs) {
      const auto holding =
          inputs.size() == packed ? FileWriter::Holding::Nibbles : FileWriter::Holding::Plain;
      if (const auto& tensor = operand.constant) {
        const std::string name = fmt::format("{}/input{}", node.layer(), inputs.size());
        inputs.push_back(file_.add_tensor({name, tensor->type, tensor->storage}, holding));
      } else if (inputs.size() == packed) {
        inputs.push_back(file_.add_tensor(graph_.values[operand.value], holding));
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
  Weights weights_;
  FileWriter& file_;
  /// The tables of all calls so far; a branch's come at its If.
  std::vector<std::string>& layer_tables_;
  std::vector<int32_t> indices_;  ///< The index of each value's tensor, once it is written.
  std::vector<bool> is_state_;
};

}  // namespace

std::optional<ValueId> arena_to_hold(const Graph& graph) {
  if (delegated_states(graph).empty() || graph.nodes.back().as<ops::Delegate>())
    return std::nullopt;
  return npu_input(*std::ranges::find_if(graph.nodes, &Node::as<ops::Delegate>),
                   ops::npu_operand::kArena);
}

Bytes write(Graph graph, Weights weights) {
  expand(graph);
  FileWriter file;
  std::vector<std::string> layer_tables;
  return Writer(graph, weights, file, layer_tables).run();
}

}  // namespace tg::tflite
