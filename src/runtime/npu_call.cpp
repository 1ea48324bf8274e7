#include "runtime/npu_call.hpp"

#include <algorithm>
#include <map>

#include "base/error.hpp"
#include "base/text.hpp"
#include "graph/ops/delegate.hpp"
#include "runtime/call_checker.hpp"

namespace tg {
namespace {

/// Gives, for each region, `of_input(index)` or `of_output(index)` for the operand that is bound to
/// it.
template <class Bound, class OfInput, class OfOutput>
Bound bind(size_t inputs, size_t outputs, const OfInput& of_input, const OfOutput& of_output) {
  Bound bound{};
  for (size_t number = 0; number < region::kBindable; ++number) {
    const size_t operand = number + ops::npu_operand::kConstants;
    if (operand < inputs) {
      bound[number] = of_input(operand);
    } else if (operand - inputs < outputs) {
      bound[number] = of_output(operand - inputs);
    }
  }
  return bound;
}

/// Constants are shared between plans and threads, so no operand that is one may be written.
void refuse_writes_to_constants(const Graph& graph, const Node& call, const Program& program) {
  const auto is_constant = bind<std::array<bool, region::kLocal + 1>>(
      call.inputs.size(), call.outputs.size(),
      [&](size_t i) { return i >= ops::npu_operand::kArena && graph.values[call.inputs[i]].data; },
      [](size_t) { return false; });
  if (std::ranges::count(is_constant, true) == 0) return;
  for (const Instruction& instruction : program.instructions) {
    for (const ByteRange& range : write_ranges(instruction)) {
      if (is_constant[range.region]) fault("it writes to region {}, a constant", range.region);
    }
  }
}

/// Shows each call and its program to `take`, in the order of decode_calls().
void decode_each(const Graph& whole, const Target& target, Checks checks,
                 const std::function<void(const Node&, Program)>& take) {
  for_each_graph(whole, [&](const Graph& graph) {
    CallChecker checker(graph);
    for (int index = 0; index < std::ssize(graph.nodes); ++index) {
      const Node& node = graph.nodes[index];
      if (!node.as<ops::Delegate>()) continue;
      in_context([&] { return describe(node); },
                 [&] {
                   Program program = decode_call(graph, node, target);
                   if (checks == Checks::Strict) checker.check(index, program, target);
                   take(node, std::move(program));
                 });
    }
  });
}

}  // namespace

Program decode_call(const Graph& graph, const Node& call, const Target& target) {
  const auto& op = *call.as<ops::Delegate>();
  if (!target.npu || target.npu->backend->delegate() != op.backend) {
    bad_input("it holds {} commands, which target {} cannot run", printable(op.backend),
              quote(target.name));
  }
  const Value& stream = graph.values[call.inputs[ops::Delegate::kProgram]];
  if (!stream.is_constant()) bad_input("its NPU program is not a constant");
  Program program =
      make_instruction_set(*target.npu)->decode(*stream.data, LayerTable(op.layer_table));
  program.has_fast_constants = fast_constants_of(graph, call) != nullptr;
  RegionSizes sizes = region_sizes(graph, call);
  sizes[region::kLocal] = target.npu->local_memory.bytes();
  verify(program, sizes);
  refuse_writes_to_constants(graph, call, program);
  return program;
}

std::vector<Program> decode_calls(const Package& package, Checks checks) {
  std::vector<Program> programs;
  decode_each(package.graph, package.target, checks,
              [&](const Node&, Program program) { programs.push_back(std::move(program)); });
  return programs;
}

void check_calls(const Graph& graph, const Target& target, Checks checks) {
  decode_each(graph, target, checks, [](const Node&, const Program&) {});
}

void unplace_fast_scratch(Graph& graph) {
  change_each_graph(graph, [](Graph& own) {
    for (const Node& node : own.nodes) {
      const auto* call = node.as<ops::Delegate>();
      if (!call || call->first_data() != ops::npu_operand::kFirstData) continue;
      const ValueId fast_scratch = npu_input(node, ops::npu_operand::kFastScratch);
      if (fast_scratch != npu_input(node, ops::npu_operand::kArena))
        own.values[fast_scratch].arena_offset.reset();
    }
  });
}

void encode_call(Graph& graph, Node& call, const Program& program, const Target& target) {
  auto op = std::make_shared<ops::Delegate>(*call.as<ops::Delegate>());
  op->layer_table = program.layers.empty() ? "" : LayerTable::write(program);
  call.op = op;
  Bytes stream = make_instruction_set(target.npu.value())->encode(program);
  const TensorType type{DType::U8, {std::ssize(stream)}};
  ValueId& operand = call.inputs[ops::Delegate::kProgram];
  operand =
      graph.add_constant(graph.values[operand].name, Tensor::from_bytes(type, std::move(stream)));
}

RegionSizes region_sizes(const Graph& graph, const Node& call) {
  const bool is_isolated = is_isolated_call(call);
  return bind<RegionSizes>(
      is_isolated ? call.as<ops::Delegate>()->first_data() : call.inputs.size(),
      is_isolated ? 0 : call.outputs.size(),
      [&](size_t i) { return graph.type(call.inputs[i]).bytes(); },
      [&](size_t i) { return graph.type(call.outputs[i]).bytes(); });
}

}  // namespace tg
