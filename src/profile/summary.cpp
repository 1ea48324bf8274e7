#include "profile/summary.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/port_layout.hpp"
#include "graph/text.hpp"
#include "runtime/npu_call.hpp"
#include "target/constraints.hpp"
#include "target/vendor.hpp"

namespace tg::profile {
namespace {

using ops::Delegate;

std::string operator_name(const Graph& graph, const Node& node) {
  if (const auto* foreign = node.as<ops::Foreign>()) return foreign->type;
  if (const auto* conv = node.as<ops::Conv>(); conv && conv->groups > 1) {
    return conv->groups == graph.type(node.inputs[0]).shape.back() ? "Conv depthwise"
                                                                   : "Conv grouped";
  }
  return short_name(*node.op);
}

/// The first of `sources` names the layer, and the others were folded into it.
LayerRow row_of(const std::vector<std::string>& sources, std::string op,
                const std::vector<TensorType>& types, std::string device, std::string reason) {
  std::vector<std::string> outputs;
  for (const TensorType& type : types) outputs.push_back(describe(type));
  return {sources.empty() ? "" : sources[0],
          {sources.begin() + (sources.empty() ? 0 : 1), sources.end()},
          std::move(op),
          join(outputs, ", "),
          std::move(device),
          std::move(reason)};
}

LayerRow node_row(const Graph& graph, const Node& node, std::string device, std::string reason) {
  return row_of(node.sources, operator_name(graph, node), graph.types(node.outputs),
                std::move(device), std::move(reason));
}

/// A row for each layer of a stream or, where the file names none, for each kernel.
void add_stream_rows(const Program& program, std::vector<LayerRow>& rows) {
  int last_layer = Instruction::kNoLayer;
  int kernels = 0;
  for (size_t index = 0; index < program.instructions.size(); ++index) {
    const Instruction& instruction = program.instructions[index];
    if (!instruction.kernel()) continue;
    const bool is_named = instruction.layer != Instruction::kNoLayer;
    if (!is_named || instruction.layer != last_layer) {
      rows.push_back(
          {is_named ? program.layers[instruction.layer] : fmt::format("instruction {}", index)});
      kernels = 0;
    }
    last_layer = instruction.layer;
    const FeatureMap& output = instruction.kernel()->output;
    rows.back().op =
        ++kernels == 1 ? std::string(mnemonic(instruction)) : fmt::format("{} kernels", kernels);
    rows.back().output =
        kernels > 1 ? ""
                    : describe({output.type,
                                {output.shape.height, output.shape.width, output.shape.channels}});
    rows.back().device = "npu";
  }
}

Summary start_summary(const std::string& file, const Package& package) {
  const Graph& graph = package.graph;
  Summary summary{file, package.target.name, input_specs(graph), output_specs(graph)};
  if (package.target.deployment) summary.deployment = package.target.deployment->traits;
  summary.npu_calls = count_npu_calls(graph);
  return summary;
}

void add_forecast(Summary& summary, const Graph& graph, const Target& target) {
  summary.vendor = {vendors::forecast(graph, target), target.vendor->checked_against};
  const vendors::Forecast& forecast = summary.vendor->forecast;
  summary.npu_calls = forecast.partitions;
  for (const vendors::Verdict& layer : forecast.layers)
    summary.layers.push_back(row_of(layer.sources, layer.op, layer.outputs,
                                    layer.reason ? "cpu" : "npu", layer.reason.value_or("")));
  if (forecast.is_refused) {
    summary.warnings.emplace_back(
        "this toolchain does not fall back to the CPU, so it is expected to refuse the model; mend "
        "the layers that have a reason");
  } else if (forecast.partitions == 0) {
    summary.warnings.emplace_back("no layer is expected to run on the NPU");
  }
}

}  // namespace

int64_t Summary::count_on(std::string_view device) const {
  return std::count_if(layers.begin(), layers.end(),
                       [&](const LayerRow& row) { return row.device == device; });
}

LayerRow off_npu_row(const Package& package, const Uses& uses, const Node& node, bool is_compiled) {
  const Graph& graph = package.graph;
  // A package also holds the conversions between the model's floats and the board's integers.
  const auto is_off_board = [&](ValueId id) {
    return !graph.values[id].arena_offset && !graph.values[id].is_constant();
  };
  const bool converts =
      is_compiled && !node.as<ops::ReadState>() && node.inputs.size() == 1 &&
      node.outputs.size() == 1 && (is_off_board(node.inputs[0]) || is_off_board(node.outputs[0])) &&
      !(package.target.deployment && package.target.deployment->traits.converts_ports);
  const auto why = converts ? std::nullopt
                   : package.target.npu
                       ? cause_on_cpu(graph, uses, node, *package.target.npu)
                       : node.op->obstacle(graph.types(node.inputs), graph.types(node.outputs));
  return node_row(graph, node, converts ? "application" : "cpu", why.value_or(""));
}

Summary summarise(const std::string& file, const Package& package) {
  const Graph& graph = package.graph;
  Summary summary = start_summary(file, package);
  if (package.target.vendor && summary.npu_calls == 0) {
    add_forecast(summary, graph, package.target);
    return summary;
  }
  const Package flat{with_branches_inline(graph), package.target};
  const std::vector<Program> programs = decode_calls(flat, Checks::BoundsOnly);
  const Uses uses(flat.graph);
  auto next = programs.begin();
  for (const Node& node : flat.graph.nodes) {
    if (node.as<Delegate>()) {
      add_stream_rows(*next++, summary.layers);
    } else if (!node.as<ops::Scratch>()) {
      summary.layers.push_back(off_npu_row(flat, uses, node, summary.npu_calls > 0));
    }
  }
  if (summary.npu_calls > 0) summary.memory = memory_use(graph, package.target);
  return summary;
}

Summary summarise(const std::string& file, const compiler::Compiled& compiled) {
  static constexpr const char* kDevices[] = {"npu", "cpu", "application"};
  Summary summary = start_summary(file, compiled.package);
  summary.board_inputs = input_specs(compiled.board);
  summary.board_outputs = output_specs(compiled.board);
  const Graph& source = compiled.board_source;
  summary.board_input_layouts = port_layouts(source, source.inputs);
  summary.board_output_layouts = port_layouts(source, source.outputs);
  compiler::for_each_assignment(
      compiled.board_source, compiled.assignments,
      [&](const Graph& graph, const compiler::Assignment& one) {
        summary.layers.push_back(
            node_row(graph, one.node, kDevices[static_cast<int>(one.device)], one.reason));
        if (!one.lowering.empty()) summary.layers.back().rewrites = {one.lowering + " (exact)"};
        if (!one.branches.empty())
          summary.choices.push_back(
              {one.node.layer(), one.branches[0].cycles, one.branches[1].cycles});
      });
  summary.memory = memory_use(compiled.board, compiled.package.target);
  summary.figures = compiled.figures;
  summary.gains = compiled.gains;
  summary.curve = compiled.curve;
  if (summary.npu_calls == 0) summary.warnings.emplace_back("no layer runs on the NPU");
  summary.kernels = compiled.package.target.deployment->kernels(compiled.board);
  return summary;
}

}  // namespace tg::profile
