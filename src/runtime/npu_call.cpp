#include "runtime/npu_call.hpp"

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/npu_call.hpp"
#include "runtime/call_checker.hpp"
#include "sim/simulator.hpp"

namespace tg {
namespace {

/// Region by region, what `of_input(index)` or `of_output(index)` gives for the operand bound to
/// it.
template <class Bound, class OfInput, class OfOutput>
Bound bind(size_t inputs, size_t outputs, const OfInput& of_input, const OfOutput& of_output) {
  Bound bound{};
  for (size_t number = 0; number < region::kBindable; ++number) {
    const size_t operand = number + ops::NpuCall::kConstants;
    if (operand < inputs) {
      bound[number] = of_input(operand);
    } else if (operand - inputs < outputs) {
      bound[number] = of_output(operand - inputs);
    }
  }
  return bound;
}

Program decode_call(const Graph& graph, const Node& call, const Target& target) {
  const auto& op = *call.as<ops::NpuCall>();
  if (!target.npu || target.npu->instruction_set != op.instruction_set) {
    bad_input("it holds {} commands, which target {} cannot run", printable(op.instruction_set),
              quote(target.name));
  }
  const Value& stream = graph.values[call.inputs[ops::NpuCall::kProgram]];
  if (!stream.is_constant()) bad_input("its NPU program is not a constant");
  Program program =
      make_instruction_set(*target.npu)->decode(*stream.data, LayerTable(op.layer_table));
  RegionSizes sizes = region_sizes(graph, call);
  sizes[region::kLocal] = target.npu->local_memory.bytes();
  verify(program, sizes);
  return program;
}

cpu::Step simulated_step(Program program, const Npu& npu, const RegionSizes& sizes,
                         ThreadPool& pool, std::optional<uint64_t> seed) {
  auto simulator = std::make_shared<sim::Simulator>(std::move(program), npu, sizes, pool);
  auto random = seed ? std::make_shared<std::mt19937_64>(*seed) : nullptr;
  return [simulator, random](cpu::Buffers inputs, cpu::Buffers outputs) {
    const auto regions = bind<sim::Regions>(
        inputs.size(), outputs.size(), [&](size_t i) { return inputs[i]; },
        [&](size_t i) { return outputs[i]; });
    random ? simulator->run_shuffled(regions, *random) : simulator->run(regions);
  };
}

}  // namespace

std::vector<Program> decode_calls(const Package& package, Checks checks) {
  const Graph& graph = package.graph;
  std::vector<Program> programs;
  CallChecker checker(graph);
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    if (!node.as<ops::NpuCall>()) continue;
    in_context([&] { return describe(node); },
               [&] {
                 programs.push_back(decode_call(graph, node, package.target));
                 if (checks == Checks::Strict)
                   checker.check(static_cast<int>(index), programs.back(), *package.target.npu);
               });
  }
  return programs;
}

void encode_call(Graph& graph, Node& call, const Program& program, const Target& target) {
  auto op = std::make_shared<ops::NpuCall>(*call.as<ops::NpuCall>());
  op->layer_table = program.layers.empty() ? "" : LayerTable::write(program);
  call.op = op;
  Bytes stream = make_instruction_set(target.npu.value())->encode(program);
  const TensorType type{DType::U8, {std::ssize(stream)}};
  ValueId& operand = call.inputs[ops::NpuCall::kProgram];
  operand =
      graph.add_constant(graph.values[operand].name, Tensor::from_bytes(type, std::move(stream)));
}

RegionSizes region_sizes(const Graph& graph, const Node& call) {
  return bind<RegionSizes>(
      call.inputs.size(), call.outputs.size(),
      [&](size_t i) { return graph.type(call.inputs[i]).bytes(); },
      [&](size_t i) { return graph.type(call.outputs[i]).bytes(); });
}

cpu::Executor make_executor(Package package, ThreadPool& pool, const SimulationOptions& options) {
  std::vector<Program> programs = decode_calls(package, options.checks);
  auto next = programs.begin();
  Graph& graph = package.graph;
  for (const Node& node : graph.nodes) {
    if (!node.as<ops::NpuCall>()) continue;
    // The file lays the fast scratch over the arena, but the driver moves it to its own memory.
    const ValueId fast_scratch = node.inputs[ops::NpuCall::kFastScratch];
    if (fast_scratch != node.inputs[ops::NpuCall::kArena])
      graph.values[fast_scratch].arena_offset.reset();
  }
  return cpu::Executor(std::move(graph), pool, [&](const Graph& own, const Node& node) {
    if (!node.as<ops::NpuCall>()) return cpu::Step();
    return simulated_step(std::move(*next++), *package.target.npu, region_sizes(own, node), pool,
                          options.shuffle_seed);
  });
}

}  // namespace tg
