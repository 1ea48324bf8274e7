#include "report/summary.hpp"

#include <algorithm>
#include <set>

#include "base/error.hpp"
#include "base/math.hpp"
#include "base/text.hpp"
#include "compiler/deployment.hpp"
#include "compiler/partition/boundary.hpp"
#include "deploy/tflite_micro/micro_memory.hpp"
#include "graph/ops/conv.hpp"
#include "graph/ops/delegate.hpp"
#include "graph/ops/foreign.hpp"
#include "graph/ops/scratch.hpp"
#include "graph/port_layout.hpp"
#include "graph/text.hpp"
#include "runtime/npu_call.hpp"
#include "target/constraints.hpp"

namespace tg::report {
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

LayerRow node_row(const Graph& graph, const Node& node, std::string device, std::string reason) {
  std::vector<std::string> outputs;
  for (const ValueId id : node.outputs) outputs.push_back(describe(graph.type(id)));
  return {node.layer(),
          {node.sources.begin() + (node.sources.empty() ? 0 : 1), node.sources.end()},
          operator_name(graph, node),
          join(outputs, ", "),
          std::move(device),
          std::move(reason)};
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
  summary.npu_calls = count_npu_calls(graph);
  return summary;
}

void add_ports(Table& table, const char* role, const std::vector<TensorSpec>& ports,
               std::span<const std::string> layouts = {}) {
  for (size_t i = 0; i < ports.size(); ++i) {
    const TensorType& type = ports[i].type;
    const bool has_scale = type.quant && !type.quant->is_per_axis();
    const bool has_layout = i < layouts.size() && !layouts[i].empty();
    table.rows.push_back(
        {role, ports[i].name, describe(type) + (has_layout ? " " + layouts[i] : ""),
         has_scale
             ? fmt::format("scale {}, zero point {}", type.quant->scale(), type.quant->zero_point())
             : ""});
  }
}

Table verdict(const Summary& summary) {
  Table table{fmt::format("{} on {}", summary.file, summary.target)};
  const int64_t on_cpu = summary.count_on("cpu");
  table.rows.push_back({"layers", summary.npu_calls == 0
                                      ? fmt::format("{} on the CPU", on_cpu)
                                      : fmt::format("{} on the NPU in {} call{}, {} on the CPU",
                                                    summary.count_on("npu"), summary.npu_calls,
                                                    summary.npu_calls == 1 ? "" : "s", on_cpu)});
  if (summary.figures) {
    table.rows.push_back(
        {"cycles", fmt::format("{:.0f}: simulated for the NPU, estimated for the CPU",
                               summary.figures->cycles)});
  }
  for (const auto& [layer, then_cycles, else_cycles] : summary.choices) {
    table.rows.push_back(
        {"branches",
         fmt::format(
             "{} takes {:.0f} cycles if it holds, and {:.0f} if not; the slower counts above",
             quote(layer), then_cycles, else_cycles)});
  }
  if (const auto& memory = summary.memory) {
    table.rows.push_back(
        {"arena",
         memory->interpreter_estimate == 0
             ? size_text(memory->arena)
             : fmt::format("{}: {} for tensors, and an estimated {} for TFLite Micro itself",
                           size_text(memory->arena + memory->interpreter_estimate),
                           size_text(memory->arena), size_text(memory->interpreter_estimate))});
    if (memory->fast_scratch > 0)
      table.rows.push_back({"fast scratch", size_text(memory->fast_scratch)});
    table.rows.push_back(
        {"NPU constants", fmt::format("{}, and {} of commands", size_text(memory->constants),
                                      size_text(memory->commands))});
    if (memory->file) table.rows.push_back({"model.tflite", size_text(*memory->file)});
  }
  for (const auto& [name, difference] : summary.self_test)
    table.rows.push_back(
        {"self-test", fmt::format("{} against the reference: {}", name, describe(difference))});
  if (summary.vendor) add_rows(table, *summary.vendor);
  for (const std::string& warning : summary.warnings) table.rows.push_back({"warning", warning});
  return table;
}

Table figures_table(std::string title, const char* first_column) {
  return {std::move(title), {first_column, "cycles", "SRAM", "SRAM traffic", "external traffic"}};
}

void add_figures(Table& table, std::string label, const compiler::Figures& figures) {
  table.rows.push_back({std::move(label), fmt::format("{:.0f}", figures.cycles),
                        std::to_string(figures.sram_bytes),
                        fmt::format("{:.0f}", figures.sram_traffic_bytes),
                        fmt::format("{:.0f}", figures.external_traffic_bytes)});
}

Table gains_table(const Summary& summary) {
  Table table = figures_table("Without each technique (simulated; bytes)", "plan");
  if (!summary.gains.empty()) add_figures(table, "as compiled", summary.figures.value());
  for (auto [technique, without, fits] : summary.gains) {
    std::ranges::replace(technique, '_', '-');
    add_figures(table, "--no-" + technique + (fits ? "" : ", which does not fit"), without);
  }
  return table;
}

Table curve_table(const Summary& summary) {
  Table table = figures_table("Cycles against SRAM (simulated; bytes)", "--sram");
  for (const auto& [cap, figures] : summary.curve)
    add_figures(table, cap ? std::to_string(*cap) : "none", figures);
  return table;
}

}  // namespace

int64_t Summary::count_on(std::string_view device) const {
  return std::count_if(layers.begin(), layers.end(),
                       [&](const LayerRow& row) { return row.device == device; });
}

LayerRow off_npu_row(const Package& package, const Node& node, bool is_compiled) {
  const Graph& graph = package.graph;
  // A package also holds the conversions between the model's floats and the board's integers.
  const auto is_off_board = [&](ValueId id) {
    return !graph.values[id].arena_offset && !graph.values[id].is_constant();
  };
  const bool converts = is_compiled && !node.as<ops::ReadState>() && node.inputs.size() == 1 &&
                        node.outputs.size() == 1 &&
                        (is_off_board(node.inputs[0]) || is_off_board(node.outputs[0]));
  const auto why = converts ? std::nullopt
                   : package.target.npu
                       ? npu_obstacle(graph, node, *package.target.npu)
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
  auto next = programs.begin();
  for (const Node& node : flat.graph.nodes) {
    if (node.as<Delegate>()) {
      add_stream_rows(*next++, summary.layers);
    } else if (!node.as<ops::Scratch>()) {
      summary.layers.push_back(off_npu_row(flat, node, summary.npu_calls > 0));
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

std::vector<Table> tables(const Summary& summary) {
  Table layers{"Layers", {"layer", "operator", "output", "runs on"}};
  for (const LayerRow& row : summary.layers) {
    std::string place = row.reason.empty() ? row.device : row.device + ": " + row.reason;
    if (!row.rewrites.empty()) place += ", rewritten " + join(row.rewrites, ", then ");
    layers.rows.push_back({row.name, row.op, row.output, place});
  }
  Table ports{"Inputs and outputs"};
  add_ports(ports, "input", summary.inputs);
  add_ports(ports, "output", summary.outputs);
  if (summary.count_on("application") > 0) {
    add_ports(ports, "board input", summary.board_inputs, summary.board_input_layouts);
    add_ports(ports, "board output", summary.board_outputs, summary.board_output_layouts);
  }
  std::vector<Table> all =
      summary.quantisation ? tables(*summary.quantisation) : std::vector<Table>();
  all.insert(all.begin(), {layers, ports});
  all.insert(all.end(), {curve_table(summary), gains_table(summary), verdict(summary)});
  return all;
}

}  // namespace tg::report
